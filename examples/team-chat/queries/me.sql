SELECT id, name FROM users WHERE id = me()
