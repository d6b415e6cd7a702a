-- What content.encoder made of items' texts, by a digest of the model's name and the text.
CREATE TABLE item_encodings (
    digest bigint PRIMARY KEY,
    vector {bytes} NOT NULL
);
