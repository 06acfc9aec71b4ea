#!lua flags=allow-oom
-- Offers an ended worker's entries to the others at once, and notes how it died on those that it was scoring alone.
local deaths_key, causes_key = KEYS[1], KEYS[2]
local group, consumer, cause = unpack(ARGV)
for index = 3, #KEYS do
    local stream = KEYS[index]
    local pending = redis.pcall('XPENDING', stream, group, '-', '+', 1000000, consumer)
    if not pending.err then
        for _, entry in ipairs(pending) do
            redis.call('XCLAIM', stream, group, 'released', 0, entry[1], 'TIME', 0, 'JUSTID')
            local name = stream .. '/' .. entry[1]
            if cause ~= '' and (tonumber(redis.call('HGET', deaths_key, name)) or 0) > 0 then
                redis.call('HSET', causes_key, name, cause)
            end
        end
        redis.call('XGROUP', 'DELCONSUMER', stream, group, consumer)
    end
end
