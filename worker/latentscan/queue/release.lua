#!lua flags=allow-oom
-- Offers an ended worker's entries to the others at once.
local group, consumer = unpack(ARGV)
for _, stream in ipairs(KEYS) do
    local pending = redis.pcall('XPENDING', stream, group, '-', '+', 1000000, consumer)
    if not pending.err then
        for _, entry in ipairs(pending) do
            redis.call('XCLAIM', stream, group, 'released', 0, entry[1], 'TIME', 0, 'JUSTID')
        end
        redis.call('XGROUP', 'DELCONSUMER', stream, group, consumer)
    end
end
