//! `inet` and `cidr`: an address with the length of its network's mask.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use super::text::invalid_text;
use super::{Inet, Type};
use crate::error::Result;
use crate::sql::error::{INVALID_TEXT_REPRESENTATION, fail, unsupported};

impl Inet {
    pub fn parse(text: &str, data_type: &Type) -> Result<Self> {
        let is_cidr = *data_type == Type::Cidr;
        let (address, mask) = match text.split_once('/') {
            Some((address, mask)) => (address, Some(mask)),
            None => (text, None),
        };
        if is_cidr && address.to_ascii_lowercase().starts_with("0x") {
            return Err(unsupported("A network in hexadecimal"));
        }
        let invalid = || invalid_text(data_type, text);
        let mask = mask.map(|mask| small_number(mask).ok_or_else(invalid)).transpose()?;
        let inet = if address.contains(':') {
            address.parse().ok().map(|address| Self {
                address: IpAddr::V6(address),
                mask_length: mask.unwrap_or(128),
            })
        } else {
            parse_v4(address, mask, is_cidr)
        };
        let inet = inet
            .filter(|inet| inet.mask_length <= inet.width())
            .ok_or_else(invalid)?;
        if is_cidr && inet != inet.network() {
            fail!(
                INVALID_TEXT_REPRESENTATION,
                "invalid cidr value: \"{text}\" has bits set to the right of its mask"
            );
        }
        Ok(inet)
    }

    /// How many bits the address has.
    pub fn width(self) -> u8 {
        if self.address.is_ipv4() { 32 } else { 128 }
    }

    pub fn bits(self) -> u128 {
        match self.address {
            IpAddr::V4(address) => address.to_bits().into(),
            IpAddr::V6(address) => address.to_bits(),
        }
    }

    /// Another address of the same family. Bits that it has no room for are dropped.
    #[must_use]
    pub fn with_bits(self, bits: u128) -> Self {
        let address = match self.address {
            IpAddr::V4(_) => Ipv4Addr::from_bits(bits as u32).into(),
            IpAddr::V6(_) => Ipv6Addr::from_bits(bits).into(),
        };
        Self { address, ..self }
    }

    #[must_use]
    pub fn with_mask_length(self, mask_length: u8) -> Self {
        Self { mask_length, ..self }
    }

    pub fn host_mask(self) -> u128 {
        let network_bits = 128 - self.width() + self.mask_length;
        u128::MAX.checked_shr(network_bits.into()).unwrap_or(0)
    }

    #[must_use]
    pub fn network(self) -> Self {
        self.with_bits(self.bits() & !self.host_mask())
    }

    /// PostgreSQL sorts by family, then network, then the mask's length, then the host.
    pub fn sort_key(self) -> (u8, u128, u8, u128) {
        (self.width(), self.network().bits(), self.mask_length, self.bits())
    }

    pub fn host(self) -> String {
        match self.address {
            // PostgreSQL still writes the old form of an IPv4 address inside an IPv6 one.
            IpAddr::V6(_) if (1 << 16..1 << 32).contains(&self.bits()) => {
                format!("::{}", Ipv4Addr::from_bits(self.bits() as u32))
            }
            address => address.to_string(),
        }
    }

    pub fn with_mask(self) -> String {
        format!("{}/{}", self.host(), self.mask_length)
    }
}

/// As an `inet`, which leaves out the mask of a single host.
impl fmt::Display for Inet {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.mask_length == self.width() {
            f.write_str(&self.host())
        } else {
            f.write_str(&self.with_mask())
        }
    }
}

fn small_number(text: &str) -> Option<u8> {
    text.parse().ok().filter(|_| !text.starts_with('+'))
}

/// Octets at the end may be left out, as in `10/8`.
fn parse_v4(text: &str, mask: Option<u8>, is_cidr: bool) -> Option<Inet> {
    let text = if is_cidr {
        text
    } else {
        text.strip_suffix('.').unwrap_or(text)
    };
    let mut octets = [0; 4];
    let mut written_bits = 0;
    for (at, octet) in text.split('.').enumerate() {
        *octets.get_mut(at)? = small_number(octet)?;
        written_bits += 8;
    }
    let mask_length = match mask {
        // A network without a mask has that of its class.
        None if is_cidr => match octets[0] {
            224 if written_bits == 8 => 4,
            240.. => 32,
            192..224 => written_bits.max(24),
            128..192 => written_bits.max(16),
            _ => written_bits,
        },
        _ => mask.unwrap_or(32),
    };
    (is_cidr || mask_length < written_bits + 8).then_some(Inet {
        address: octets.into(),
        mask_length,
    })
}
