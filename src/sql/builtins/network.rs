//! The operators and functions of `inet` and `cidr`.

use super::{Call, Registry};
use crate::error::Result;
use crate::sql::error::{INVALID_PARAMETER_VALUE, NUMERIC_VALUE_OUT_OF_RANGE, error, fail, unsupported};
use crate::sql::scalar::{Datum, Inet, Type};

pub fn register(registry: &mut Registry) {
    let test = "(inet, inet) -> bool";
    registry.total(&format!(">>={test}"), |_, args| {
        Ok(contains(&args[0], &args[1], 0)?.into())
    });
    registry.total(&format!(">>{test}"), |_, args| {
        Ok(contains(&args[0], &args[1], 1)?.into())
    });
    registry.total(&format!("<<={test}"), |_, args| {
        Ok(contains(&args[1], &args[0], 0)?.into())
    });
    registry.total(&format!("<<{test}"), |_, args| {
        Ok(contains(&args[1], &args[0], 1)?.into())
    });
    registry.total(&format!("&&{test}"), |_, args| {
        Ok((contains(&args[0], &args[1], 0)? || contains(&args[1], &args[0], 0)?).into())
    });
    registry.total(&format!("inet_same_family{test}"), |_, args| {
        Ok((args[0].inet()?.width() == args[1].inet()?.width()).into())
    });

    registry.total("~(inet) -> inet", |_, args| {
        change(args, |inet| inet.with_bits(!inet.bits()))
    });
    registry.scalar("&(inet, inet) -> inet", |_, args| combine_bits(args, |a, b| a & b));
    registry.scalar("|(inet, inet) -> inet", |_, args| combine_bits(args, |a, b| a | b));
    registry.scalar("+(inet, int8) -> inet", |_, args| {
        offset(args[0].inet()?, args[1].int()?)
    });
    registry.scalar("+(int8, inet) -> inet", |_, args| {
        offset(args[1].inet()?, args[0].int()?)
    });
    registry.scalar("-(inet, int8) -> inet", |_, args| {
        offset(args[0].inet()?, args[1].int()?.wrapping_neg())
    });
    registry.scalar("-(inet, inet) -> int8", difference);

    registry.total("host(inet) -> text", |_, args| Ok(args[0].inet()?.host().into()));
    registry.total("abbrev(inet) -> text", |_, args| Ok(args[0].inet()?.to_string().into()));
    registry.scalar("abbrev(cidr) -> text", abbreviate);
    registry.total("family(inet) -> int4", |_, args| {
        Ok(Datum::Int(if args[0].inet()?.address.is_ipv4() { 4 } else { 6 }))
    });
    registry.total("masklen(inet) -> int4", |_, args| {
        Ok(Datum::Int(args[0].inet()?.mask_length.into()))
    });
    registry.total("network(inet) -> cidr", |_, args| change(args, Inet::network));
    registry.total("broadcast(inet) -> inet", |_, args| {
        change(args, |inet| inet.with_bits(inet.bits() | inet.host_mask()))
    });
    registry.total("netmask(inet) -> inet", |_, args| {
        change(args, |inet| {
            inet.with_bits(!inet.host_mask()).with_mask_length(inet.width())
        })
    });
    registry.total("hostmask(inet) -> inet", |_, args| {
        change(args, |inet| {
            inet.with_bits(inet.host_mask()).with_mask_length(inet.width())
        })
    });
    registry.scalar("set_masklen(inet, int4) -> inet", set_mask_length);
    registry.scalar("set_masklen(cidr, int4) -> cidr", set_mask_length);
    registry.scalar("inet_merge(inet, inet) -> cidr", merge);
}

fn change(args: &[Datum], change: fn(Inet) -> Inet) -> Result<Datum> {
    Ok(Datum::Inet(change(args[0].inet()?)))
}

/// Whether `inner` is in the network of `outer`, with a mask that is at least `margin` bits longer.
fn contains(outer: &Datum, inner: &Datum, margin: u8) -> Result<bool> {
    let outer = outer.inet()?;
    let inner = inner.inet()?;
    Ok(outer.width() == inner.width()
        && inner.mask_length >= outer.mask_length + margin
        && inner.with_mask_length(outer.mask_length).network() == outer.network())
}

fn of_one_family(args: &[Datum]) -> Result<(Inet, Inet)> {
    let pair = (args[0].inet()?, args[1].inet()?);
    if pair.0.width() != pair.1.width() {
        fail!(
            INVALID_PARAMETER_VALUE,
            "cannot combine an IPv4 address with an IPv6 address"
        );
    }
    Ok(pair)
}

fn combine_bits(args: &[Datum], combine: fn(u128, u128) -> u128) -> Result<Datum> {
    let (a, b) = of_one_family(args)?;
    let combined = a.with_bits(combine(a.bits(), b.bits()));
    Ok(Datum::Inet(combined.with_mask_length(a.mask_length.max(b.mask_length))))
}

fn offset(inet: Inet, by: i64) -> Result<Datum> {
    match inet.bits().checked_add_signed(by.into()) {
        Some(bits) if inet.with_bits(bits).bits() == bits => Ok(Datum::Inet(inet.with_bits(bits))),
        _ => fail!(NUMERIC_VALUE_OUT_OF_RANGE, "result is out of range"),
    }
}

fn difference(_: &Call, args: &[Datum]) -> Result<Datum> {
    let (a, b) = of_one_family(args)?;
    let difference = i64::try_from(a.bits().wrapping_sub(b.bits()).cast_signed());
    let difference = difference.map_err(|_| error(NUMERIC_VALUE_OUT_OF_RANGE, "result is out of range"))?;
    Ok(difference.into())
}

/// Leaves out the octets that the mask does not reach.
fn abbreviate(_: &Call, args: &[Datum]) -> Result<Datum> {
    let network = args[0].inet()?;
    if network.address.is_ipv6() {
        return Err(unsupported("abbrev of an IPv6 network"));
    }
    let host = network.host();
    let octets: Vec<_> = host
        .split('.')
        .take(network.mask_length.div_ceil(8).max(1).into())
        .collect();
    Ok(format!("{}/{}", octets.join("."), network.mask_length).into())
}

fn set_mask_length(call: &Call, args: &[Datum]) -> Result<Datum> {
    let inet = args[0].inet()?;
    let inet = inet.with_mask_length(match args[1].int()? {
        -1 => inet.width(),
        length if (0..=inet.width().into()).contains(&length) => length as u8,
        length => fail!(INVALID_PARAMETER_VALUE, "invalid mask length: {length}"),
    });
    Ok(Datum::Inet(if *call.result == Type::Cidr {
        inet.network()
    } else {
        inet
    }))
}

fn merge(_: &Call, args: &[Datum]) -> Result<Datum> {
    let (a, b) = of_one_family(args)?;
    let common = (a.bits() ^ b.bits()).leading_zeros() as u8 - (128 - a.width());
    let length = common.min(a.mask_length).min(b.mask_length);
    Ok(Datum::Inet(a.with_mask_length(length).network()))
}
