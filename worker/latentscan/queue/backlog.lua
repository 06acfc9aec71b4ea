#!lua flags=no-writes
-- Returns the time, the byte counts, and each stream's length and first id. The entries' text stays in Redis.
local now = redis.call('TIME')
local reply = { tostring(now[1] + now[2] / 1e6), redis.call('HVALS', KEYS[1]) }
for index = 2, #KEYS do
    local first = redis.call('XRANGE', KEYS[index], '-', '+', 'COUNT', 1)[1]
    reply[#reply + 1] = { redis.call('XLEN', KEYS[index]), first and first[1] or '' }
end
return reply
