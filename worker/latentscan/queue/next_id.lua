#!lua flags=allow-oom
local id = redis.call('XADD', KEYS[1], '*', 'unused', '')
redis.call('XDEL', KEYS[1], id)
return id
