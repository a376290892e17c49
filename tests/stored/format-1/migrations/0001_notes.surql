DEFINE TABLE note PERMISSIONS FOR select WHERE owner = $auth;
DEFINE FIELD n ON note TYPE int ASSERT $value > 0;
DEFINE FIELD secret ON note PERMISSIONS NONE;
DEFINE FIELD twice ON note COMPUTED n * 2;
CREATE applied:once;
