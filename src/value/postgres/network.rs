//! PostgreSQL's `inet` and `cidr`.

use std::net::IpAddr;

struct Address {
    family: u8,
    /// An IPv4 address is in the highest 32.
    bits: u128,
    mask: u8,
}

impl Address {
    fn parse(text: &str) -> Option<Self> {
        let (address, mask) = text
            .split_once('/')
            .map_or((text, None), |(address, mask)| (address, Some(mask)));
        let (family, bits, width) = match address.parse().ok()? {
            IpAddr::V4(address) => (4, u128::from(address.to_bits()) << 96, 32),
            IpAddr::V6(address) => (6, address.to_bits(), 128),
        };
        let mask: u8 = mask
            .map_or(Some(width), |mask| mask.parse().ok())
            .filter(|mask| *mask <= width)?;
        Some(Self { family, bits, mask })
    }

    /// Its first `mask` bits.
    fn network(&self, mask: u8) -> u128 {
        let host_bits = u128::MAX.checked_shr(mask.into()).unwrap_or(0);
        self.bits & !host_bits
    }
}

/// Bytes that sort as PostgreSQL does: by family, then network, then the mask's length, then the host.
pub fn write_key(text: &str, out: &mut Vec<u8>) -> Option<()> {
    let address = Address::parse(text)?;
    out.push(address.family);
    out.extend(address.network(address.mask).to_be_bytes());
    out.push(address.mask);
    out.extend(address.bits.to_be_bytes());
    Some(())
}

/// PostgreSQL's `whole >>= part`.
pub fn contains(whole: &str, part: &str) -> bool {
    let (Some(whole), Some(part)) = (Address::parse(whole.trim()), Address::parse(part.trim())) else {
        return false;
    };
    whole.family == part.family && whole.mask <= part.mask && whole.network(whole.mask) == part.network(whole.mask)
}
