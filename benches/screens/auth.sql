-- How an app's policies know who asks, as behind PostgREST: a role for all users, and the token's subject in a setting.

CREATE ROLE authenticated;
CREATE SCHEMA auth;
GRANT USAGE ON SCHEMA auth TO authenticated;
CREATE FUNCTION auth.uid() RETURNS uuid LANGUAGE sql STABLE
    RETURN current_setting('request.jwt.claim.sub')::uuid;
