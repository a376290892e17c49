//! Notifications as bytes. The body is encoded once for each format, and each subscriber's id is spliced in.

use std::sync::OnceLock;

use uuid::Uuid;

use super::{Action, Format};
use crate::value::{Value, cbor};

/// The fields of a notification that are the same for every subscriber: all but the ids.
pub struct Notice {
    pub action: Action,
    /// Fewer than 20, with names that need no escaping.
    fields: Vec<(&'static str, Value)>,
    field_count: usize,
    bodies: [OnceLock<Vec<u8>>; 2],
}

/// The most that a frame takes beyond its body.
const ENVELOPE: usize = 160;

impl Notice {
    pub fn new(action: Action, fields: impl IntoIterator<Item = (&'static str, Value)>) -> Self {
        let fields: Vec<_> = [("action", action.into())].into_iter().chain(fields).collect();
        Self {
            action,
            field_count: fields.len(),
            fields,
            bodies: Default::default(),
        }
    }

    /// NONE once its values have been dropped.
    pub fn field(&self, name: &str) -> &Value {
        let found = self.fields.iter().find(|(own, _)| *own == name);
        found.map_or(&Value::None, |(_, value)| value)
    }

    /// Encodes it and frees its values, so that the next notice can use their memory. It must then be sent in no
    /// other format.
    pub fn encode_and_drop_values(&mut self, format: Format) {
        self.body(format);
        self.fields = Vec::new();
    }

    /// The fields, with no brackets around them.
    fn body(&self, format: Format) -> &[u8] {
        self.bodies[format as usize].get_or_init(|| {
            debug_assert_eq!(
                self.fields.len(),
                self.field_count,
                "it was kept only in another format"
            );
            let mut body = Vec::with_capacity(self.fields.iter().map(|(_, value)| 16 + value.weight()).sum());
            for (at, (name, value)) in self.fields.iter().enumerate() {
                write_name(format, name, at > 0, &mut body);
                format.write(value, &mut body);
            }
            body
        })
    }

    pub fn size(&self, format: Format) -> usize {
        self.body(format).len() + ENVELOPE
    }
}

/// A notice on its way to one subscriber.
pub struct Frame<'a> {
    pub notice: &'a Notice,
    /// The subscription's id.
    pub id: Option<Uuid>,
    /// The attached session that started it.
    pub session: Option<Uuid>,
}

impl Frame<'_> {
    /// What [`Self::write`] will write.
    pub fn length(&self, format: Format) -> usize {
        let (envelope, uuid_field) = if format == Format::Json {
            (r#"{"result":{}}"#.len(), r#","":"""#.len() + 36)
        } else {
            (9, 20)
        };
        let named = |name: &str, uuid: Option<Uuid>| uuid.map_or(0, |_| name.len() + uuid_field);
        envelope + self.notice.body(format).len() + named("id", self.id) + 2 * named("session", self.session)
    }

    /// The notification alone, with no envelope and no session.
    pub fn write_bare_json(&self, out: &mut Vec<u8>) {
        out.push(b'{');
        out.extend_from_slice(self.notice.body(Format::Json));
        if let Some(id) = self.id {
            write_name(Format::Json, "id", true, out);
            Format::Json.write(&id.into(), out);
        }
        out.push(b'}');
    }

    pub fn write(&self, format: Format, out: &mut Vec<u8>) {
        const CBOR_MAP: u8 = 0xa0;
        let Self { notice, id, session } = *self;
        let open = |out: &mut Vec<u8>, fields: usize| {
            out.push(if format == Format::Json {
                b'{'
            } else {
                CBOR_MAP + fields as u8
            })
        };
        let close = |out: &mut Vec<u8>| {
            if format == Format::Json {
                out.push(b'}');
            }
        };
        let uuid = |out: &mut Vec<u8>, name, uuid: Option<Uuid>| {
            let Some(uuid) = uuid else { return };
            write_name(format, name, true, out);
            if format == Format::Cbor {
                return cbor::write(&uuid.into(), out);
            }
            let mut quoted = [b'"'; 38];
            uuid.hyphenated().encode_lower(&mut quoted[1..37]);
            out.extend_from_slice(&quoted);
        };
        open(out, 1 + usize::from(session.is_some()));
        write_name(format, "result", false, out);
        open(
            out,
            notice.field_count + usize::from(id.is_some()) + usize::from(session.is_some()),
        );
        out.extend_from_slice(notice.body(format));
        uuid(out, "id", id);
        // The session is named twice: in the notification, and beside it as in a reply.
        uuid(out, "session", session);
        close(out);
        uuid(out, "session", session);
        close(out);
    }
}

/// Writes a field's name. `follows` says whether another field came before it.
fn write_name(format: Format, name: &str, follows: bool, out: &mut Vec<u8>) {
    const CBOR_TEXT: u8 = 0x60;
    match format {
        Format::Json => out.extend_from_slice(if follows { b",\"" } else { b"\"" }),
        Format::Cbor => out.push(CBOR_TEXT + name.len() as u8),
    }
    out.extend_from_slice(name.as_bytes());
    if format == Format::Json {
        out.extend_from_slice(b"\":");
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::object;
    use crate::value::json;

    #[test]
    fn a_spliced_frame_is_the_whole_envelope_at_its_stated_length() {
        let notice = Notice::new(Action::Create, [("result", object! { "n" => 1i64 }.into())]);
        let id = Uuid::new_v4();
        let session = Uuid::new_v4();
        for (id, session) in [(None, None), (Some(id), None), (Some(id), Some(session))] {
            let inner =
                object! { "action" => "CREATE", "result" => object! { "n" => 1i64 }, "id" => id, "session" => session };
            let expected =
                crate::query::edit::drop_none_fields(object! { "result" => inner, "session" => session }.into());
            for format in [Format::Json, Format::Cbor] {
                let frame = Frame {
                    notice: &notice,
                    id,
                    session,
                };
                let mut bytes = Vec::new();
                frame.write(format, &mut bytes);
                assert_eq!(bytes.len(), frame.length(format));
                let read = match format {
                    Format::Json => json::read(&bytes, Default::default(), crate::query::guess_value),
                    Format::Cbor => cbor::read(&bytes, Default::default(), |_| None),
                };
                assert_eq!(read.unwrap(), expected);
            }
        }
    }
}
