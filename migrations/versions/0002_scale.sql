-- A scale that was told from few ratings is told anew, as is one that stars have outgrown.
ALTER TABLE recsys_state ADD COLUMN scale_is_provisional boolean NOT NULL DEFAULT false;

UPDATE recsys_state SET scale_is_provisional = true
WHERE NOT scale_is_set AND (
    scale IS NULL
    OR (SELECT count(*) FROM (SELECT 1 FROM ratings WHERE rating IS NOT NULL LIMIT 20) AS few) < 20
    OR (scale = 1 AND (SELECT count(*) FROM ratings WHERE rating > 1) > 1)
);

-- Until a rating has been seen, the view `likes` and training both assume five stars.
UPDATE recsys_state SET like_threshold = 4 WHERE like_threshold IS NULL;
