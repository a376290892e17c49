DEFINE TABLE OVERWRITE notes PERMISSIONS FOR select WHERE owner = record::id($auth);
