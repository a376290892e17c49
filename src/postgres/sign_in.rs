//! Starts a session, with a password in the clear, by MD5 or by SCRAM.

use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, SCRAM_SHA_256_PLUS, ScramSha256};
use postgres_protocol::message::frontend;

use super::cancel::BackendKey;
use super::errors::connection_failed;
use super::target::Binding;
use super::{Connection, Mode, Reader, Target, malformed};
use crate::error::{Result, bail};

// The kinds of authentication message.
const ACCEPTED: u32 = 0;
const CLEAR_PASSWORD: u32 = 3;
const MD5_PASSWORD: u32 = 5;
const SASL: u32 = 10;
const SASL_CONTINUE: u32 = 11;
const SASL_FINAL: u32 = 12;

impl Connection {
    /// `end_point` is what binds the sign-in to a TLS connection.
    pub(super) async fn sign_in(&mut self, target: &Target, mode: Mode, end_point: Option<Vec<u8>>) -> Result<()> {
        let parameters = [
            ("user", target.user.as_str()),
            ("database", &target.database),
            ("options", &target.options),
            ("application_name", "lqrouter"),
            ("client_encoding", "UTF8"),
            // A query is parsed before a `SET LOCAL` in it has run, so this one cannot wait for that.
            ("standard_conforming_strings", "on"),
            ("replication", if mode == Mode::Replication { "database" } else { "" }),
        ];
        let given = parameters.into_iter().filter(|(_, value)| !value.is_empty());
        self.send(|out| frontend::startup_message(given, out)).await?;
        self.authenticate(target, end_point).await?;
        loop {
            let (tag, body) = self.receive().await?;
            let mut body = Reader(&body);
            match tag {
                b'K' => {
                    self.key = Some(BackendKey {
                        process: body.number()?,
                        secret: body.number()?,
                    })
                }
                b'S' if body.name()? == "server_version" => self.version = major_version(&body.name()?),
                b'Z' => return Ok(()),
                _ => {}
            }
        }
    }

    async fn authenticate(&mut self, target: &Target, end_point: Option<Vec<u8>>) -> Result<()> {
        let password = target.password.as_bytes();
        let (kind, body) = self.authentication_message().await?;
        match kind {
            ACCEPTED => return allow(target, "none"),
            CLEAR_PASSWORD => {
                allow(target, "password")?;
                self.send(|out| frontend::password_message(password, out)).await?;
            }
            MD5_PASSWORD => {
                allow(target, "md5")?;
                let hash = md5_hash(target.user.as_bytes(), password, Reader(&body).take()?);
                self.send(|out| frontend::password_message(hash.as_bytes(), out))
                    .await?;
            }
            SASL => {
                allow(target, "scram-sha-256")?;
                self.scram(target, &body, end_point).await?;
            }
            _ => bail!("The server asks for GSSAPI or another sign-in that is not supported. Use a password"),
        }
        match self.authentication_message().await? {
            (ACCEPTED, _) => Ok(()),
            _ => Err(malformed()),
        }
    }

    /// `offered` lists the server's mechanisms, each with a zero byte after it.
    async fn scram(&mut self, target: &Target, offered: &[u8], end_point: Option<Vec<u8>>) -> Result<()> {
        let offers = |mechanism: &str| {
            offered
                .split(|byte| *byte == 0)
                .any(|name| name == mechanism.as_bytes())
        };
        let (mechanism, binding) = match (target.channel_binding, end_point) {
            (Binding::Prefer | Binding::Require, Some(end_point)) if offers(SCRAM_SHA_256_PLUS) => {
                (SCRAM_SHA_256_PLUS, ChannelBinding::tls_server_end_point(end_point))
            }
            (Binding::Require, _) => {
                bail!("`channel_binding=require` needs TLS, a server that offers it, and an RSA or ECDSA certificate")
            }
            // A server that did offer it learns from this that its offer was removed on the way.
            (Binding::Prefer, Some(_)) => (SCRAM_SHA_256, ChannelBinding::unrequested()),
            _ => (SCRAM_SHA_256, ChannelBinding::unsupported()),
        };
        if !offers(mechanism) {
            bail!("The server asks for OAuth or another sign-in that is not supported. Use a password");
        }
        let mut scram = ScramSha256::new(target.password.as_bytes(), binding);
        self.send(|out| frontend::sasl_initial_response(mechanism, scram.message(), out))
            .await?;
        scram
            .update(&self.scram_message(SASL_CONTINUE).await?)
            .map_err(connection_failed)?;
        self.send(|out| frontend::sasl_response(scram.message(), out)).await?;
        scram
            .finish(&self.scram_message(SASL_FINAL).await?)
            .map_err(connection_failed)
    }

    async fn scram_message(&mut self, expected: u32) -> Result<Vec<u8>> {
        let (kind, body) = self.authentication_message().await?;
        if kind != expected {
            bail!("The server did not prove by SCRAM that it knows the password");
        }
        Ok(body)
    }

    /// Its kind, and the rest of it.
    async fn authentication_message(&mut self) -> Result<(u32, Vec<u8>)> {
        loop {
            let (tag, body) = self.receive().await?;
            let mut body = Reader(&body);
            match tag {
                b'R' => return Ok((body.number()?, body.0.to_vec())),
                b'N' => {}
                _ => return Err(malformed()),
            }
        }
    }
}

/// Checked before the password is used, so that a false server does not get it.
fn allow(target: &Target, method: &str) -> Result<()> {
    if target.channel_binding == Binding::Require && method != "scram-sha-256" {
        bail!("`channel_binding=require` needs a SCRAM password, and the server's way to sign in is: {method}");
    }
    if !target.methods.contains(&method) {
        bail!("`require_auth` rules out the server's way to sign in: {method}");
    }
    Ok(())
}

/// From text such as `17.2 (Debian 17.2-1)` or `18beta1`.
fn major_version(version: &str) -> u32 {
    let digits = version.split(|character: char| !character.is_ascii_digit()).next();
    digits.and_then(|digits| digits.parse().ok()).unwrap_or(0)
}
