#!lua flags=allow-oom
-- Adds entries while there is room and returns their ids.
-- ARGV after the first three: for each entry, the length of its field list and then that list.
local stream, order, bytes_key, bell = unpack(KEYS)
local max_entries, max_bytes, memory_share = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])

local length = redis.call('XLEN', stream)
local bytes = length > 0 and tonumber(redis.call('HGET', bytes_key, stream)) or 0
local free_memory = math.huge
local info = redis.pcall('INFO', 'memory')
if type(info) == 'string' then
    local maxmemory = tonumber(info:match('\nmaxmemory:(%d+)')) or 0
    if maxmemory > 0 then
        free_memory = maxmemory * memory_share - tonumber(info:match('used_memory:(%d+)'))
    end
end

local ids, at = {}, 4
while at <= #ARGV and length < max_entries do
    local first, last = at + 1, at + tonumber(ARGV[at])
    local size = 0
    for index = first, last do
        size = size + #ARGV[index]
    end
    if size > free_memory or (length > 0 and bytes + size > max_bytes) then
        break
    end
    local id = '*'
    if stream ~= order then
        id = redis.call('XADD', order, '*', 'unused', '')
        redis.call('XDEL', order, id)
    end
    local added = redis.pcall('XADD', stream, id, 'queued_bytes', size, unpack(ARGV, first, last))
    if type(added) ~= 'string' then -- someone has written to a priority stream directly
        added = redis.call('XADD', stream, '*', 'queued_bytes', size, unpack(ARGV, first, last))
    end
    ids[#ids + 1] = added
    length, bytes, free_memory, at = length + 1, bytes + size, free_memory - size, last + 1
end

if #ids > 0 then
    redis.call('HSET', bytes_key, stream, bytes)
    if redis.call('LLEN', bell) == 0 then
        redis.call('LPUSH', bell, 1)
    end
end
return ids
