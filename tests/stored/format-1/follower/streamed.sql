-- After the copy, and after the cursor was taken.
UPDATE issues SET state = 'closed' WHERE id = 1;
INSERT INTO issues (id, owner) VALUES (3, 1);
