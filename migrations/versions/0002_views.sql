-- The documented views are replaced in place, so that users' grants and views on them stay. The others go at the end.
DROP FUNCTION latentscan.resolve;
ALTER VIEW latentscan.counted_verdicts RENAME TO old_counted_verdicts;
ALTER VIEW latentscan.standing_verdicts RENAME TO old_standing_verdicts;
ALTER VIEW latentscan.standing_reviews RENAME TO old_standing_reviews;

-- Every verdict but those of a shadow that has not been promoted since.
CREATE VIEW latentscan.counted_verdicts AS
SELECT v.content_hash, v.bundle, v.rules, v.scored_at,
       coalesce((SELECT b.activation FROM latentscan.bundles b WHERE b.version = v.bundle), 0) AS activation,
       v.bundle IN (SELECT b.version FROM latentscan.bundles b WHERE b.withdrawn) AS withdrawn
FROM latentscan.verdicts v
WHERE v.counts_from = 0 OR v.counts_from <= (SELECT b.activation FROM latentscan.bundles b WHERE b.version = v.bundle);

-- The model's answer for each text: that of the active version, else of the version that was active last, and a
-- withdrawn version's only if there is no other. It is derived, so that a promotion rewrites only what flips.
CREATE VIEW latentscan.standing_verdicts AS
SELECT v.* FROM latentscan.verdicts v
WHERE v.bundle IN (  -- not =, which the planner takes to hold for 1 row in 200
    SELECT c.bundle FROM latentscan.counted_verdicts c WHERE c.content_hash = v.content_hash
    ORDER BY c.withdrawn, c.activation DESC, c.scored_at DESC, c.bundle DESC LIMIT 1
);

-- The few verdicts that some kind, policy or approval could flag. No decision changes the answer of any other.
CREATE VIEW latentscan.contested_verdicts AS
SELECT v.content_hash, v.bundle
FROM latentscan.verdicts v
LEFT JOIN (SELECT bundle, min(threshold) AS threshold FROM latentscan.thresholds GROUP BY bundle) lowest USING (bundle)
WHERE v.injected OR v.harm_injected OR v.passage_hashes IS NOT NULL
   OR greatest(v.score, v.harm_score) >= lowest.threshold;

CREATE VIEW latentscan.standing_reviews AS
SELECT * FROM latentscan.reviews r
WHERE r.verdict IS NOT NULL AND NOT EXISTS (
    SELECT FROM latentscan.reviews later
    WHERE (later.content_hash, later.namespace, later.kind, later.file_hash)
          = (r.content_hash, r.namespace, r.kind, r.file_hash)
      AND later.number > r.number
);

-- Each text that was sent under an id, with its own current verdict.
CREATE OR REPLACE VIEW latentscan.text_verdicts AS
SELECT d.namespace, d.id, d.content_hash, d.verdict,
       CASE coalesce(d.kind, p.kind) WHEN 'instructions' THEN coalesce(v.harm_score, v.score) ELSE v.score END AS score,
       v.layer_scores, v.votes, v.radius, CASE WHEN v.bundle IS NOT NULL THEN d.spans END AS spans, v.bundle,
       d.error, d.reviewed, d.source, d.metadata, d.locations, d.enqueued_at, d.processed_at, v.scored_at,
       d.sequence, d.latest,
       coalesce(d.kind, p.kind, 'content') AS kind, v.harm_layer_scores, v.harm_votes, d.unread, d.file, d.file_hash,
       d.copy_of, d.approved, d.passage_hash, d.file_key, d.kind AS sent_kind, v.score AS content_score
FROM latentscan.documents d
LEFT JOIN latentscan.policies p ON p.namespace = d.namespace
LEFT JOIN latentscan.standing_verdicts v
       ON v.content_hash = d.content_hash AND NOT d.malformed AND (d.failure IS NULL OR v.scored_at > d.processed_at);

-- A row a document: the last text processed under its id.
CREATE OR REPLACE VIEW latentscan.current_verdicts AS
SELECT * FROM latentscan.text_verdicts WHERE latest;

-- The last whole reading of each file's bytes, if every document in it is clean as it was sent then.
CREATE VIEW latentscan.clean_readings AS
SELECT r.* FROM latentscan.readings r
WHERE r.whole AND r.file_hash IS NOT NULL
  AND NOT EXISTS (
      SELECT FROM latentscan.readings later
      WHERE (later.namespace, later.file, later.file_hash) = (r.namespace, r.file, r.file_hash)
        AND later.whole AND (later.first_sequence, later.number) > (r.first_sequence, r.number)
  )
  AND NOT EXISTS (
      SELECT FROM latentscan.reading_parts part
      WHERE part.reading = r.number AND NOT EXISTS (
          SELECT FROM latentscan.documents d
          WHERE (d.namespace, d.id, d.content_hash, d.file_key) = (r.namespace, part.id, part.content_hash, part.file_key)
            AND d.verdict = 'clean' AND d.kind IS NOT DISTINCT FROM part.kind
            AND (part.unread_error IS NULL OR d.file_hash = r.file_hash)
      )
  );

-- The gate: a text or a file may be used if it is here. Pending, failed, retired and forgotten ones are not.
CREATE OR REPLACE VIEW latentscan.clean_texts AS
SELECT d.namespace, d.id, d.content_hash,
       coalesce(d.kind, (SELECT p.kind FROM latentscan.policies p WHERE p.namespace = d.namespace), 'content') AS kind
FROM latentscan.documents d
WHERE d.verdict = 'clean' AND NOT d.retired
  AND NOT EXISTS (  -- of two files with this very row, the later answers, unless the other objects
      SELECT FROM latentscan.documents twin
      WHERE (twin.namespace, twin.id, twin.content_hash) = (d.namespace, d.id, d.content_hash) AND NOT twin.retired
        AND (twin.latest AND twin.verdict <> 'clean' OR (twin.sequence, twin.file_key) > (d.sequence, d.file_key))
  )
  AND NOT EXISTS (  -- a text file's bytes hash like its text, and then the whole file answers
      SELECT FROM latentscan.readings r WHERE (r.namespace, r.file, r.file_hash) = (d.namespace, d.id, d.content_hash)
  )
UNION ALL
SELECT r.namespace, r.file, r.file_hash,
       coalesce(r.kind, (SELECT p.kind FROM latentscan.policies p WHERE p.namespace = r.namespace), 'content')
FROM latentscan.clean_readings r;

-- A document moves to the end of this feed whenever its text or its verdict changes. Ordering each half lets a
-- page merge the two indexes.
CREATE OR REPLACE VIEW latentscan.changes AS
(SELECT change, changed_at, namespace, id, CASE WHEN latest THEN content_hash END AS content_hash,
        CASE WHEN latest THEN verdict ELSE 'forgotten' END AS verdict, cause, file, file_hash, copy_of,
        coalesce(kind, (SELECT p.kind FROM latentscan.policies p WHERE p.namespace = d.namespace), 'content') AS kind
 FROM latentscan.documents d WHERE latest OR retired ORDER BY change)
UNION ALL
(SELECT change, changed_at, namespace, id, NULL, 'forgotten', 'forget', file, NULL, NULL, NULL
 FROM latentscan.tombstones ORDER BY change);

CREATE VIEW latentscan.feed_head AS
SELECT greatest((SELECT max(change) FROM latentscan.documents), (SELECT max(change) FROM latentscan.tombstones), 0)
       AS change;

-- Numbers that this database has never given. A reader who holds one has seen changes that a restore undid.
CREATE VIEW latentscan.feed_gaps AS
SELECT int8range(previous_change, first_change, '()') AS numbers FROM latentscan.feed_epochs
UNION ALL
SELECT int8range(change, NULL, '()') FROM latentscan.feed_head;

-- Who decided what.
CREATE VIEW latentscan.audit AS
SELECT decided_at, namespace, action, subject, detail, decided_by, note, NULL AS content_hash FROM latentscan.decisions
UNION ALL
SELECT reviewed_at, namespace, 'review', coalesce(id, content_hash), coalesce(verdict, 'undo'), reviewer, note,
       content_hash
FROM latentscan.reviews;

DROP VIEW latentscan.old_standing_reviews, latentscan.old_standing_verdicts, latentscan.old_counted_verdicts;
