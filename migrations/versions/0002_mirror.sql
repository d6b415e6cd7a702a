-- What lets `refresh` tell cheaply that a source is unchanged, and a mirror that a column is lost.
ALTER TABLE mirror_sources ADD COLUMN digest text;

ALTER TABLE mirror_sources ADD COLUMN layout {json};

-- For `status`.
ALTER TABLE mirror_sources ADD COLUMN origin text NOT NULL DEFAULT '';

ALTER TABLE mirror_sources ADD COLUMN left_out bigint NOT NULL DEFAULT 0;

-- The run that was live when `load --force` last accepted a loss of ratings.
ALTER TABLE recsys_state ADD COLUMN fewer_ratings_than_run integer;
