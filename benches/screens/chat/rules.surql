-- The policies of `schema.sql`, as one would first write them. Do not tune them: that is what is measured.

DEFINE TABLE OVERWRITE users PERMISSIONS FOR select FULL;

DEFINE TABLE OVERWRITE memberships PERMISSIONS FOR select
    WHERE user_id = $auth;

DEFINE TABLE OVERWRITE channels PERMISSIONS FOR select
    WHERE is_public = true
       OR id IN (SELECT VALUE channel_id FROM memberships WHERE user_id = $auth);

DEFINE TABLE OVERWRITE messages PERMISSIONS FOR select
    WHERE channel_id.is_public = true
       OR channel_id IN (SELECT VALUE channel_id FROM memberships WHERE user_id = $auth);

DEFINE TABLE OVERWRITE reactions PERMISSIONS FOR select
    WHERE message_id.channel_id.is_public = true
       OR message_id.channel_id IN (SELECT VALUE channel_id FROM memberships WHERE user_id = $auth);

-- Foreign keys are indexed without being asked for.
DEFINE INDEX newest_in_channel ON messages FIELDS channel_id, sent_at;
