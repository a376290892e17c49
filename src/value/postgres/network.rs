//! PostgreSQL's `inet` and `cidr`.

use std::net::IpAddr;

/// Bytes that sort as PostgreSQL does: by family, then network, then the mask's length, then the host.
pub fn write_key(text: &str, out: &mut Vec<u8>) -> Option<()> {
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
    let host_bits = u128::MAX.checked_shr(mask.into()).unwrap_or(0);
    out.push(family);
    out.extend((bits & !host_bits).to_be_bytes());
    out.push(mask);
    out.extend(bits.to_be_bytes());
    Some(())
}
