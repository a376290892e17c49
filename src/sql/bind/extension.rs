//! Functions of extensions, written in C, that built-in ones can stand for.

use super::binder::Binder;
use super::typed::Typed;
use crate::catalog::postgres::Function as Routine;
use crate::error::Result;
use crate::sql::plan::Expr;
use crate::sql::scalar::{Datum, Type};

impl Binder<'_> {
    /// `None` if it is no such call. The body of a function in C is its symbol.
    pub(super) fn extension_function(&mut self, routine: &Routine, args: &[Typed]) -> Result<Option<Typed>> {
        match (routine.language.as_str(), routine.body.as_str(), args) {
            ("c", "pg_digest", [data, algorithm]) => self.digest(data.clone(), &algorithm.expr),
            _ => Ok(None),
        }
    }

    /// That of pgcrypto, with which policies look up a key by its hash.
    fn digest(&mut self, mut data: Typed, algorithm: &Expr) -> Result<Option<Typed>> {
        let Expr::Constant(Datum::Text(algorithm)) = algorithm else {
            return Ok(None);
        };
        if data.data_type != Type::Bytea {
            data = self.call_builtin("convert_to", vec![data, Typed::constant("UTF8", Type::Name)])?;
        }
        Ok(Some(match algorithm.to_ascii_lowercase().as_str() {
            name @ ("sha224" | "sha256" | "sha384" | "sha512") => self.call_builtin(name, vec![data])?,
            "md5" => {
                let hex = self.call_builtin("md5", vec![data])?;
                self.call_builtin("decode", vec![hex, Typed::constant("hex", Type::Text)])?
            }
            _ => return Ok(None),
        }))
    }
}
