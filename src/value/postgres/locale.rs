//! The C library's locales, by which most databases sort. No other library sorts quite as they do.

use std::ffi::{CString, c_char};
use std::ptr::null_mut;

unsafe extern "C" {
    /// POSIX has it, and the `libc` crate does not.
    fn strxfrm_l(key: *mut c_char, text: *const c_char, room: usize, locale: libc::locale_t) -> usize;
}

/// It is never freed.
pub struct Locale(libc::locale_t);

// SAFETY: a locale object is only read after it is made, which any thread may do.
unsafe impl Send for Locale {}
unsafe impl Sync for Locale {}

impl Locale {
    /// The locale's form for UTF-8, whatever encoding the database has, if it is installed.
    pub fn open(name: &str) -> Option<Self> {
        let name = CString::new(utf8_name(name)).ok()?;
        // SAFETY: the name is a C string, and a null base asks for a new object.
        let locale = unsafe { libc::newlocale(libc::LC_COLLATE_MASK, name.as_ptr(), null_mut()) };
        if locale.is_null() { None } else { Some(Self(locale)) }
    }

    /// Appends bytes that sort as the text does, none of them zero.
    pub fn write_key(&self, text: &str, out: &mut Vec<u8>) {
        // PostgreSQL's text has no zero byte, but a query's may.
        let text = CString::new(text.replace('\0', "\u{1}")).unwrap_or_default();
        let start = out.len();
        let mut room = 8 * text.count_bytes() + 16;
        loop {
            out.resize(start + room, 0);
            // SAFETY: `out` has `room` bytes from `start` on, and no more than that are written.
            let length = unsafe { strxfrm_l(out[start..].as_mut_ptr().cast(), text.as_ptr(), room, self.0) };
            if length < room {
                return out.truncate(start + length);
            }
            room = length + 1;
        }
    }
}

/// `de_DE.ISO-8859-1` and `de_DE@euro` are both `de_DE.UTF-8`.
pub fn utf8_name(name: &str) -> String {
    let (name, modifier) = name.split_at(name.find('@').unwrap_or(name.len()));
    let language = name.split('.').next().unwrap_or_default();
    format!("{language}.UTF-8{}", if modifier == "@euro" { "" } else { modifier })
}

/// Keys may differ between versions of the library.
#[cfg(target_env = "gnu")]
pub fn version() -> String {
    // SAFETY: it gives a static C string.
    let version = unsafe { std::ffi::CStr::from_ptr(libc::gnu_get_libc_version()) };
    format!("glibc {}", version.to_string_lossy())
}

#[cfg(not(target_env = "gnu"))]
pub fn version() -> String {
    std::env::consts::OS.into()
}
