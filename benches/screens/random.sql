-- What both apps make their rows with. Each has 2,000 users.

CREATE FUNCTION one_to(most int) RETURNS int LANGUAGE sql
    RETURN 1 + floor(random() * most)::int;
CREATE FUNCTION user_id_of(number int) RETURNS uuid LANGUAGE sql
    RETURN ('00000000-0000-4000-8000-' || lpad(number::text, 12, '0'))::uuid;
CREATE FUNCTION random_user() RETURNS uuid LANGUAGE sql
    RETURN user_id_of(one_to(2000));
CREATE FUNCTION random_words(most int) RETURNS text LANGUAGE sql
    RETURN repeat(left(md5(random()::text), 7) || ' ', one_to(most));
