#!lua flags=allow-oom
-- From the first stream that has work: one abandoned entry, else a batch of new ones.
-- Returns the stream and its entries, and a third value if the entry was abandoned.
local group, consumer, claim_ms = ARGV[1], ARGV[2], ARGV[3]
local max_entries, max_bytes, max_field_bytes = tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6])

-- A field far past its limit could exhaust the worker's memory. Cut here, it is still past the limit.
local function clip_and_measure(entry)
    local fields, size = entry[2], 0
    for index = 1, #fields do
        if #fields[index] > max_field_bytes then
            fields[index] = fields[index]:sub(1, max_field_bytes)
        end
        size = size + #fields[index]
    end
    return size
end

local function abandoned_entry(stream)
    local pending = redis.pcall('XPENDING', stream, group, 'IDLE', claim_ms, '-', '+', 1)
    if pending.err then -- NOGROUP: the first run, or Redis has lost its data
        redis.call('XGROUP', 'CREATE', stream, group, '0', 'MKSTREAM')
    end
    return pending[1] and redis.call('XCLAIM', stream, group, consumer, claim_ms, pending[1][1])[1]
end

local function new_entries(stream)
    local entries, bytes = {}, 0
    while #entries < max_entries and bytes < max_bytes do
        local read = redis.call('XREADGROUP', 'GROUP', group, consumer, 'COUNT', 1, 'STREAMS', stream, '>')
        if not read then
            break
        end
        entries[#entries + 1] = read[1][2][1]
        bytes = bytes + clip_and_measure(entries[#entries])
    end
    return entries
end

for _, stream in ipairs(KEYS) do
    if redis.call('XLEN', stream) > 0 then
        local entry = abandoned_entry(stream)
        if entry then
            clip_and_measure(entry)
            return { stream, { entry }, 1 }
        end
        local entries = new_entries(stream)
        if #entries > 0 then
            return { stream, entries }
        end
    end
end
return {}
