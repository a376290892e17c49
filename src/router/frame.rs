//! Notifications as bytes. The body is encoded once for each format, and each subscriber's id is spliced in.

use std::sync::OnceLock;

use uuid::Uuid;

use crate::value::{Value, cbor, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Json,
    Cbor,
}

impl Format {
    pub fn write(self, value: &Value, out: &mut Vec<u8>) {
        match self {
            Self::Json => json::write(value, out),
            Self::Cbor => cbor::write(value, out),
        }
    }
}

/// What goes in `{"result": …}`, but for the id.
pub struct Notice {
    /// Fewer than 20, with names that need no escaping.
    fields: Vec<(&'static str, Value)>,
    bodies: [OnceLock<Vec<u8>>; 2],
}

/// The most that a frame takes beyond its body.
const ENVELOPE: usize = 160;

impl Notice {
    pub fn new(action: &str, fields: impl IntoIterator<Item = (&'static str, Value)>) -> Self {
        Self { fields: [("action", action.into())].into_iter().chain(fields).collect(), bodies: Default::default() }
    }

    /// The fields, with no brackets around them.
    fn body(&self, format: Format) -> &[u8] {
        self.bodies[format as usize].get_or_init(|| {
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

    /// `id` is the subscription's, and `session` the attached session that started it.
    pub fn frame(&self, format: Format, id: Option<Uuid>, session: Option<Uuid>) -> Vec<u8> {
        const CBOR_MAP: u8 = 0xa0;
        let mut out = Vec::with_capacity(self.size(format));
        let open = |out: &mut Vec<u8>, fields: usize| {
            out.push(if format == Format::Json { b'{' } else { CBOR_MAP + fields as u8 })
        };
        let close = |out: &mut Vec<u8>| out.extend((format == Format::Json).then_some(b'}'));
        let uuid = |out: &mut Vec<u8>, name, uuid: Option<Uuid>| {
            if let Some(uuid) = uuid {
                write_name(format, name, true, out);
                format.write(&uuid.into(), out);
            }
        };
        open(&mut out, 1 + usize::from(session.is_some()));
        write_name(format, "result", false, &mut out);
        open(&mut out, self.fields.len() + usize::from(id.is_some()) + usize::from(session.is_some()));
        out.extend_from_slice(self.body(format));
        uuid(&mut out, "id", id);
        uuid(&mut out, "session", session);
        close(&mut out);
        uuid(&mut out, "session", session);
        close(&mut out);
        out
    }
}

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
