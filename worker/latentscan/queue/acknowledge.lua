#!lua flags=allow-oom
-- Removes entries whose outcome is stored. ARGV after the group: each entry's id and its queued bytes.
local stream, bytes_key = unpack(KEYS)
local freed = 0
for index = 2, #ARGV, 2 do
    local id = ARGV[index]
    freed = freed + redis.call('XDEL', stream, id) * ARGV[index + 1]
    redis.call('XACK', stream, ARGV[1], id)
end
if redis.call('XLEN', stream) == 0 or (freed > 0 and redis.call('HINCRBY', bytes_key, stream, -freed) < 0) then
    redis.call('HDEL', bytes_key, stream)
end
