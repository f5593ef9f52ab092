#!lua flags=allow-oom
-- Small writes that must work in a full Redis too.

if ARGV[1] == 'swap' then -- set a key, unless it has changed since it was read
  if (redis.call('GET', KEYS[1]) or '') ~= ARGV[2] then return 0 end
  redis.call('SET', KEYS[1], ARGV[3])
  return 1
end
return redis.call(ARGV[1], KEYS[1], unpack(ARGV, 2))
