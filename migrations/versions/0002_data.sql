SELECT latentscan.lock_writes();

-- Rows named their file only as their source.
UPDATE latentscan.documents
SET file = source, file_key = left(encode(sha256(convert_to(source, 'UTF8')), 'hex'), 32)
WHERE id <> source AND source <> 'stdin'
  AND (starts_with(id, source || ':') AND substr(id, length(source) + 2) ~ '^[0-9]+$'
       OR locations -> 0 ->> 1 ~ '^(line|row|item) [0-9]+'
       OR malformed AND failure ~ '^(Line|Row|Item) [0-9]+: ')
  AND (starts_with(source, '/') OR starts_with(source, 's3://'));

-- A failure is none if the active version has scored the text.
UPDATE latentscan.documents d SET failure = NULL
WHERE d.failure IS NOT NULL AND NOT d.malformed AND EXISTS (
    SELECT FROM latentscan.counted_verdicts v, latentscan.mirror m
    WHERE v.content_hash = d.content_hash AND v.bundle = m.active
);

-- A review of an unreadable file was stored under the hash of its error message, which other files share.
INSERT INTO latentscan.reviews (namespace, content_hash, reviewer, note)
SELECT r.namespace, r.content_hash, 'latentscan db upgrade',
       'This review did not name the bytes that were seen. Enqueue the file again, and review it again.'
FROM latentscan.standing_reviews r
WHERE (
    SELECT bool_and(d.malformed) FROM latentscan.documents d
    WHERE d.content_hash = r.content_hash AND d.namespace = r.namespace
);
SELECT latentscan.refresh(ARRAY(SELECT content_hash FROM latentscan.reviews), 'review');
SELECT latentscan.refresh(ARRAY(
    SELECT content_hash FROM latentscan.contested_verdicts
    UNION SELECT content_hash FROM latentscan.documents WHERE failure IS NOT NULL
), 'rescan');

-- Roles that could read or write the documents need the same rights to what is new.
DO $$
DECLARE
    held record;
BEGIN
    FOR held IN
        SELECT a.privilege_type, CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END AS grantee
        FROM pg_class c, aclexplode(c.relacl) a
        WHERE c.oid = 'latentscan.documents'::regclass AND a.grantee <> c.relowner
    LOOP
        EXECUTE 'GRANT ' || held.privilege_type || ' ON latentscan.thresholds, latentscan.policies, '
            'latentscan.approvals, latentscan.decisions, latentscan.readings, latentscan.reading_parts, '
            'latentscan.feed_epochs, latentscan.counted_verdicts, latentscan.standing_verdicts, '
            'latentscan.contested_verdicts, latentscan.standing_reviews, latentscan.clean_readings, '
            'latentscan.feed_head, latentscan.feed_gaps, latentscan.audit TO ' || held.grantee;
        IF held.privilege_type = 'INSERT' THEN
            EXECUTE 'GRANT UPDATE ON SEQUENCE latentscan.change_numbers TO ' || held.grantee;
        END IF;
    END LOOP;
END $$;
