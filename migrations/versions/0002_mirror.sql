-- What lets `refresh` tell cheaply that a source is unchanged, and a mirror that a column is lost.
ALTER TABLE mirror_sources ADD COLUMN digest text;

ALTER TABLE mirror_sources ADD COLUMN layout {json};

-- For `status`.
ALTER TABLE mirror_sources ADD COLUMN origin text NOT NULL DEFAULT '';

ALTER TABLE mirror_sources ADD COLUMN left_out bigint NOT NULL DEFAULT 0;

ALTER TABLE mirror_sources ADD COLUMN in_doubt boolean NOT NULL DEFAULT false;

-- How many ratings were left when `load --force` accepted a loss since this run.
ALTER TABLE run_records ADD COLUMN accepted_ratings bigint;
