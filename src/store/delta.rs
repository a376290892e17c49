//! One value written as its difference from another.
//!
//! A delta is [`MARK`] and then steps. A step is three numbers of 4 bytes (how many new bytes, and the start and the
//! length of a run of the base), and then the new bytes. It stands for the new bytes followed by the run.

use ahash::AHashMap;

use crate::error::{Error, Result};

/// No stored value starts like this: neither CBOR nor a key starts with 0xff, and no count is so far below zero.
const MARK: &[u8; 8] = b"\xffdelta\0\0";
/// The base is looked up by this many bytes at the start of each of its blocks.
const PROBE: usize = 16;
const MIN_BLOCK: usize = 64;
const MAX_BLOCKS: usize = 2048;
/// After so many blocks with no match, only one block in this many is searched. That bounds the time for unlike values.
const SPARSE: usize = 16;

pub fn is_delta(stored: &[u8]) -> bool {
    stored.starts_with(MARK)
}

pub fn encode(base: &[u8], target: &[u8]) -> Vec<u8> {
    let block = (base.len() / MAX_BLOCKS).max(MIN_BLOCK);
    let mut blocks = AHashMap::new();
    for (start, probe) in base.windows(PROBE).enumerate().step_by(block) {
        blocks.entry(probe).or_insert(start);
    }

    let mut delta = MARK.to_vec();
    // All before `written` is in the delta, and nothing from there up to `at` has been found in the base.
    let mut written = 0;
    let mut at = 0;
    while let Some(probe) = target.get(at..at + PROBE) {
        let Some(&found) = blocks.get(probe) else {
            at += 1;
            let unmatched = at - written;
            if unmatched > SPARSE * block && unmatched.is_multiple_of(block) {
                at += (SPARSE - 1) * block;
            }
            continue;
        };
        let before = base[..found].iter().rev().zip(target[written..at].iter().rev());
        let behind = before.take_while(|(a, b)| a == b).count();
        let ahead = common_prefix(&base[found..], &target[at..]);
        write_step(
            &mut delta,
            &target[written..at - behind],
            found - behind,
            behind + ahead,
        );
        at += ahead;
        written = at;
    }
    write_step(&mut delta, &target[written..], 0, 0);
    delta
}

fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    // Whole blocks are compared many bytes at a time.
    let blocks = a.chunks_exact(MIN_BLOCK).zip(b.chunks_exact(MIN_BLOCK));
    let whole = MIN_BLOCK * blocks.take_while(|(a, b)| a == b).count();
    whole + a[whole..].iter().zip(&b[whole..]).take_while(|(a, b)| a == b).count()
}

fn write_step(delta: &mut Vec<u8>, new: &[u8], start: usize, length: usize) {
    for number in [new.len(), start, length] {
        delta.extend((number as u32).to_be_bytes());
    }
    delta.extend_from_slice(new);
}

/// The target that a delta was made for.
pub fn apply(base: &[u8], delta: &[u8]) -> Result<Vec<u8>> {
    let mut steps = delta.strip_prefix(MARK).ok_or_else(damaged)?;
    let mut target = Vec::with_capacity(base.len() + steps.len());
    while !steps.is_empty() {
        let new = read_number(&mut steps)?;
        let start = read_number(&mut steps)?;
        let length = read_number(&mut steps)?;
        target.extend_from_slice(steps.split_off(..new).ok_or_else(damaged)?);
        target.extend_from_slice(base.get(start..start + length).ok_or_else(damaged)?);
    }
    Ok(target)
}

fn read_number(input: &mut &[u8]) -> Result<usize> {
    let (bytes, rest) = input.split_first_chunk().ok_or_else(damaged)?;
    *input = rest;
    Ok(u32::from_be_bytes(*bytes) as usize)
}

pub fn damaged() -> Error {
    Error::storage("The stored history of a row is damaged")
}
