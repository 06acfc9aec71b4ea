#!lua flags=allow-oom
-- A script, so that it also works on a full Redis, which only workers can empty.
redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])
