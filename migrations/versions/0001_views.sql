-- Every verdict but those of a shadow that has not been promoted since.
CREATE VIEW latentscan.counted_verdicts AS
SELECT * FROM (
    SELECT v.*, coalesce((SELECT b.activation FROM latentscan.bundles b WHERE b.version = v.bundle), 0) AS activation
    FROM latentscan.verdicts v
) v
WHERE counts_from = 0 OR counts_from <= activation;

-- The model's answer for each text: that of the active version, else of the version that was active last.
-- It is derived, not stored, so that a promotion rewrites only the documents whose verdict flips.
CREATE VIEW latentscan.standing_verdicts AS
SELECT v.* FROM latentscan.counted_verdicts v
WHERE NOT EXISTS (
    SELECT FROM latentscan.counted_verdicts later
    WHERE later.content_hash = v.content_hash AND later.bundle <> v.bundle
      AND (later.activation, later.scored_at, later.bundle) > (v.activation, v.scored_at, v.bundle)
    OFFSET 0  -- keeps this one index probe for each row, which a first page needs
);

CREATE VIEW latentscan.standing_reviews AS
SELECT r.* FROM latentscan.reviews r
WHERE r.verdict IS NOT NULL AND NOT EXISTS (
    SELECT FROM latentscan.reviews later
    WHERE later.content_hash = r.content_hash AND later.namespace = r.namespace AND later.number > r.number
);

-- Each text that was sent under an id, with its own current verdict.
CREATE VIEW latentscan.text_verdicts AS
SELECT d.namespace, d.id, d.content_hash, d.verdict,
       v.score, v.layer_scores, v.votes, v.radius, v.spans, v.bundle,
       CASE WHEN d.verdict = 'error' THEN d.error END AS error,
       (SELECT count(*) > 0 FROM latentscan.standing_reviews r
        WHERE r.content_hash = d.content_hash AND r.namespace = d.namespace) AS reviewed,
       d.source, d.metadata, d.locations, d.enqueued_at, d.processed_at, v.scored_at, d.sequence, d.latest
FROM latentscan.documents d
LEFT JOIN latentscan.standing_verdicts v ON v.content_hash = d.content_hash AND NOT d.malformed;

-- A row a document: the last text processed under its id.
CREATE VIEW latentscan.current_verdicts AS
SELECT * FROM latentscan.text_verdicts WHERE latest;

-- The gate: a text may be used if it is here. Pending, failed and forgotten texts are not.
CREATE VIEW latentscan.clean_texts AS
SELECT namespace, id, content_hash FROM latentscan.documents WHERE verdict = 'clean';

-- A document moves to the end of this feed whenever its text or its verdict changes. Ordering each half lets a
-- page merge the two indexes.
CREATE VIEW latentscan.changes AS
(SELECT change, changed_at, namespace, id, content_hash, verdict, cause
 FROM latentscan.documents WHERE latest ORDER BY change)
UNION ALL
(SELECT change, changed_at, namespace, id, NULL, 'forgotten', 'forget' FROM latentscan.tombstones ORDER BY change);
