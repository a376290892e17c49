//! `DEFINE USER` and `DEFINE ACCESS`.

use std::time::Duration;

use super::Parser;
use crate::error::Result;
use crate::query::syntax::{
    ALGORITHMS, DefineAccess, DefineUser, Definition, Level, Lifetime, Lifetimes, Role, Secret, Verifier,
};
use crate::value::Value;

impl Parser<'_> {
    pub fn user(&mut self) -> Result<Definition> {
        let name = self.defined_name()?;
        let level = self.on_level()?;
        let mut secret = Secret::NONE;
        let mut roles = vec![Role::Viewer];
        let mut lifetimes = Lifetimes::default();
        let mut comment = None;
        loop {
            if self.eat("PASSWORD") {
                secret = Secret::Password(self.string()?);
            } else if self.eat("PASSHASH") {
                secret = Secret::Hash(self.string()?);
            } else if self.eat("ROLES") {
                roles = self.roles()?;
            } else if self.eat("DURATION") {
                self.lifetimes()?.iter().for_each(|stated| lifetimes.set(*stated));
            } else if !self.comment(&mut comment)? {
                return Ok(Definition::User(DefineUser {
                    name,
                    level,
                    secret,
                    roles,
                    lifetimes,
                    comment,
                }));
            }
        }
    }

    pub fn roles(&mut self) -> Result<Vec<Role>> {
        self.list(|parser| {
            parser
                .eat_one_of(&Role::NAMES)
                .map_or_else(|| parser.expected("OWNER, EDITOR or VIEWER"), Ok)
        })
    }

    /// With no `TYPE`, it is for record users.
    pub fn access(&mut self) -> Result<Definition> {
        let name = self.defined_name()?;
        let level = self.on_level()?;
        let mut access = DefineAccess {
            name,
            level,
            record: true,
            signup: None,
            signin: None,
            verifier: None,
            issuer_key: None,
            authenticate: None,
            lifetimes: Lifetimes::default(),
            comment: None,
        };
        loop {
            self.refuse(&[
                ("TYPE BEARER", "bearer access"),
                ("WITH REFRESH", "refresh tokens (WITH REFRESH)"),
            ])?;
            let record = access.record;
            if self.eat("TYPE RECORD") {
                access.record = true;
            } else if self.eat("TYPE JWT") {
                access.record = false;
                access.signup = None;
                access.signin = None;
                access.verifier = Some(self.verifier()?);
            } else if self.eat("TYPE") {
                return self.expected("RECORD or JWT");
            } else if record && self.eat("SIGNUP") {
                access.signup = Some(self.expr()?);
            } else if record && self.eat("SIGNIN") {
                access.signin = Some(self.expr()?);
            } else if record && self.eat("WITH JWT") {
                access.verifier = Some(self.verifier()?);
            } else if self.eat("WITH ISSUER") {
                let stated = self.clause("ALGORITHM", Self::algorithm)?;
                if !matches!(&access.verifier, Some(Verifier::Key { algorithm, .. }) if stated.is_none_or(|stated| stated == *algorithm))
                {
                    return self.unsupported("an ISSUER whose algorithm is not that of the verifying KEY");
                }
                access.issuer_key = self.clause("KEY", Self::expr)?;
            } else if self.eat("AUTHENTICATE") {
                access.authenticate = Some(self.expr()?);
            } else if self.eat("DURATION") {
                self.lifetimes()?
                    .iter()
                    .for_each(|stated| access.lifetimes.set(*stated));
            } else if !self.comment(&mut access.comment)? {
                if record && level != Level::Database {
                    return self.fail("TYPE RECORD must be ON DATABASE");
                }
                return Ok(Definition::Access(access));
            }
        }
    }

    fn verifier(&mut self) -> Result<Verifier> {
        if let Some(url) = self.clause("URL", Self::expr)? {
            return Ok(Verifier::Jwks { url });
        }
        self.expect("ALGORITHM")?;
        let algorithm = self.algorithm()?;
        self.expect("KEY")?;
        Ok(Verifier::Key {
            algorithm,
            key: self.expr()?,
        })
    }

    fn algorithm(&mut self) -> Result<&'static str> {
        self.refuse(&[("ES512", "the algorithm ES512")])?;
        ALGORITHMS
            .into_iter()
            .find(|name| self.eat(name))
            .map_or_else(|| self.expected(format_args!("one of {}", ALGORITHMS.join(", "))), Ok)
    }

    /// After `DURATION`.
    pub fn lifetimes(&mut self) -> Result<Vec<Lifetime>> {
        let mut stated = Vec::new();
        loop {
            self.refuse(&[
                ("FOR GRANT", "grants (DURATION FOR GRANT)"),
                ("FOR TOKEN NONE", "tokens that never expire"),
            ])?;
            if self.eat("FOR TOKEN") {
                stated.push(Lifetime::Token(self.duration()?));
            } else if self.eat("FOR SESSION") {
                let session = if self.eat("NONE") { None } else { Some(self.duration()?) };
                stated.push(Lifetime::Session(session));
            } else {
                return self.expected("FOR TOKEN or FOR SESSION");
            }
            if !self.eat(",") && !self.sees("FOR") {
                return Ok(stated);
            }
        }
    }

    pub fn duration(&mut self) -> Result<Duration> {
        self.peek();
        match (self.at, self.number()?) {
            (_, Value::Duration(duration)) => Ok(duration),
            (start, _) => self.fail_at(start, "Expected a duration, such as 1h"),
        }
    }
}
