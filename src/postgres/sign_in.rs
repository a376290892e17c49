//! Starts a session, with a password in the clear, by MD5 or by SCRAM.

use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, SCRAM_SHA_256_PLUS, ScramSha256};
use postgres_protocol::message::frontend;

use super::connection::broken;
use super::{Connection, Mode, Reader, Target};
use crate::error::{Result, bail};

impl Connection {
    /// `end_point` is what binds the sign-in to a TLS connection.
    pub(super) async fn sign_in(&mut self, target: &Target, mode: Mode, end_point: Option<Vec<u8>>) -> Result<()> {
        let parameters = [
            ("user", target.user.as_str()),
            ("database", &target.database),
            ("options", &target.options),
            ("application_name", "lqrouter"),
            ("client_encoding", "UTF8"),
            ("replication", if mode == Mode::Replication { "database" } else { "" }),
        ];
        let given = parameters.into_iter().filter(|(_, value)| !value.is_empty());
        self.send(|out| frontend::startup_message(given, out)).await?;
        let password = target.password.as_bytes();
        let (mechanism, binding) = match end_point.filter(|_| target.binds_channel) {
            Some(end_point) => (SCRAM_SHA_256_PLUS, ChannelBinding::tls_server_end_point(end_point)),
            None if target.binds_channel => bail!("`channel_binding=require` needs TLS, which is off"),
            None => (SCRAM_SHA_256, ChannelBinding::unsupported()),
        };
        let (mut scram, mut owes_proof) = (ScramSha256::new(password, binding), target.binds_channel);
        loop {
            let (tag, body) = self.receive().await?;
            let mut body = Reader(&body);
            match (tag, if tag == b'R' { body.number()? } else { 0 }) {
                (b'Z', _) if owes_proof => bail!("The server did not prove by SCRAM that it knows the password"),
                (b'Z', _) => return Ok(()),
                (_, 0) => {}
                (_, 3 | 5) if target.binds_channel => bail!("`channel_binding=require` needs a SCRAM password"),
                (_, 3) => self.send(|out| frontend::password_message(password, out)).await?,
                (_, 5) => {
                    let hash = md5_hash(target.user.as_bytes(), password, body.take()?);
                    self.send(|out| frontend::password_message(hash.as_bytes(), out)).await?;
                }
                (_, 10) => {
                    owes_proof = true;
                    self.send(|out| frontend::sasl_initial_response(mechanism, scram.message(), out)).await?;
                }
                (_, 11) => {
                    scram.update(body.0).map_err(broken)?;
                    self.send(|out| frontend::sasl_response(scram.message(), out)).await?;
                }
                (_, 12) => owes_proof = scram.finish(body.0).map(|()| false).map_err(broken)?,
                _ => bail!("The server asks for GSSAPI or another sign-in that is not supported. Use a password"),
            }
        }
    }
}
