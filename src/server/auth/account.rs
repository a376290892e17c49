//! Says which account a sign-in to an access method is for, before anything has been looked up.
//!
//! Its clause takes any variables. The account is those that it reads and that are no secret, so that neither another
//! password nor a variable that is made up gives a guesser a fresh account.

use crate::catalog::{Catalog, Class, Entry, Place};
use crate::query::Inputs;
use crate::query::syntax::Expr;
use crate::value::{Object, Text};

/// A variable is a secret if its name has one of these, or if it is handed to a function of `crypto::`.
const SECRET_NAMES: [&str; 8] = ["pass", "pw", "secret", "pin", "code", "otp", "token", "key"];

/// `is_new` is for `signup`.
pub fn of_access(catalog: &Catalog, place: &Place, name: &str, credentials: &Object, is_new: bool) -> String {
    let mut account = format!("access {place:?} {name:?}");
    let Some(Entry::Access(access)) = catalog.get(place, Class::Access, name) else {
        return account;
    };
    let definition = &access.definition;
    let clause = if is_new { &definition.signup } else { &definition.signin };
    let Some(clause) = clause else { return account };

    for (variable, field) in &Inputs::of(clause, &|_| None).params {
        let is_secret = has_secret_name(field.as_ref().unwrap_or(variable)) || is_hashed(variable, clause);
        if is_secret || is_set_by_clause(variable, clause) {
            continue;
        }
        let value = credentials.field(variable);
        let value = field.as_ref().map_or(value, |field| value.field(field));
        // The clause may well ignore case and spaces.
        account.push('\n');
        account.push_str(&value.to_text().trim().to_lowercase());
    }
    account
}

fn has_secret_name(name: &str) -> bool {
    let name = name.to_lowercase();
    SECRET_NAMES.iter().any(|secret| name.contains(secret))
}

/// `LET $email = $email.trim()` does not count, since it reads what was given.
fn is_set_by_clause(variable: &Text, clause: &Expr) -> bool {
    let is_read = |part: &Expr| matches!(part, Expr::Param(name) if name == variable);
    clause.contains(|part| matches!(part, Expr::Let(name, _) if name == variable) && !part.contains(is_read))
}

/// Whether it is the last argument of a call such as `crypto::argon2::compare(hash, $variable)`.
fn is_hashed(variable: &Text, clause: &Expr) -> bool {
    clause.contains(|part| match part {
        Expr::Call(function, args) if function.name.starts_with("crypto::") => {
            matches!(args.last(), Some(Expr::Param(name)) if name == variable)
        }
        _ => false,
    })
}
