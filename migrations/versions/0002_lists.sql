-- A list stores each reason as a code. Jobs add the reasons of later releases here.
CREATE TABLE recsys_reasons (
    code integer NOT NULL PRIMARY KEY,
    name text NOT NULL
);

INSERT INTO recsys_reasons
VALUES (0, 'taste'), (1, 'similar_users'), (2, 'next'), (3, 'trending'), (4, 'popular'),
       (5, 'category');
