//! The sorted table, in LevelDB's format, that indexes a checkpoint.

use litesmith_ir::{Error, Result, ensure, error};
use prost::encoding::{decode_varint, encode_varint};

const FOOTER_BYTES: usize = 48;
/// Writers spell a whole key out after every 16, so keys cannot take much more than their block does.
const MAX_KEY_GROWTH: usize = 64;
const MAGIC: u64 = 0xdb47_7524_8b80_fb57;

type Entry<'a> = (Vec<u8>, &'a [u8]);

/// A CRC-32C as these files store it.
pub(super) fn masked(checksum: u32) -> u32 {
    checksum.rotate_right(15).wrapping_add(0xa282_ead8)
}

/// All keys with their values.
pub(super) fn entries(file: &[u8]) -> Result<Vec<Entry<'_>>> {
    let footer = file.last_chunk::<FOOTER_BYTES>().filter(|footer| footer.ends_with(&MAGIC.to_le_bytes()));
    let mut handles = &footer.ok_or_else(damaged)?[..];
    let (_, index) = (block(file, &mut handles)?, block(file, &mut handles)?);
    let (mut all, mut bytes) = (Vec::new(), 0);
    for (_, mut handle) in block_entries(index)? {
        let data = block(file, &mut handle)?;
        // Blocks that overlap would let a small file fill the memory.
        bytes += data.len();
        ensure!(bytes <= file.len(), "it is damaged");
        all.extend(block_entries(data)?);
    }
    Ok(all)
}

fn damaged() -> Error {
    error!("it is damaged or cut short")
}

pub(super) fn number(bytes: &mut &[u8]) -> Result<usize> {
    decode_varint(bytes).ok().and_then(|number| number.try_into().ok()).ok_or_else(damaged)
}

/// Checksums would keep a fuzzer from all the code behind them.
#[allow(unexpected_cfgs)]
pub(super) fn agrees(checksum: u32, stored: &[u8]) -> bool {
    cfg!(fuzzing) || masked(checksum).to_le_bytes() == stored
}

pub(super) fn take<'a>(bytes: &mut &'a [u8], len: usize) -> Result<&'a [u8]> {
    bytes.split_off(..len).ok_or_else(damaged)
}

/// The block whose offset and size come next in `handle`.
fn block<'a>(file: &'a [u8], handle: &mut &[u8]) -> Result<&'a [u8]> {
    let (mut rest, size) = (file.get(number(handle)?..).ok_or_else(damaged)?, number(handle)?);
    let checked = take(&mut rest, size.saturating_add(1))?;
    ensure!(
        agrees(crc32c::crc32c(checked), take(&mut rest, 4)?),
        "its checksum does not match, so it is damaged"
    );
    ensure!(checked[size] == 0, "it is compressed, which TensorFlow's checkpoints are not");
    Ok(&checked[..size])
}

/// Each key shares a prefix with the one before. A list of restart points, which we do not need, ends the block.
fn block_entries(block: &[u8]) -> Result<Vec<Entry<'_>>> {
    let restarts = u32::from_le_bytes(*block.last_chunk().ok_or_else(damaged)?) as usize;
    let mut rest = &block
        [..block.len().checked_sub(restarts.saturating_add(1).saturating_mul(4)).ok_or_else(damaged)?];
    let (mut entries, mut key, mut budget) = (Vec::new(), Vec::new(), MAX_KEY_GROWTH * block.len());
    while !rest.is_empty() {
        let (shared, own, value) = (number(&mut rest)?, number(&mut rest)?, number(&mut rest)?);
        key.truncate(shared);
        key.extend(take(&mut rest, own)?);
        budget = budget.checked_sub(key.len()).ok_or_else(damaged)?;
        entries.push((key.clone(), take(&mut rest, value)?));
    }
    Ok(entries)
}

/// A table with one block of `entries`, which are sorted by their keys.
pub(super) fn encode(entries: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let mut file = Vec::new();
    let data = append_block(&mut file, entries);
    let mut footer = append_block(&mut file, &[]);
    footer.extend(append_block(&mut file, &[(entries.last().map_or("", |(key, _)| key), data)]));
    footer.resize(FOOTER_BYTES - size_of_val(&MAGIC), 0);
    [&file, &footer, &MAGIC.to_le_bytes()[..]].concat()
}

/// Returns the block's handle. No key shares a prefix, so each is a restart point for the reader's search.
fn append_block(file: &mut Vec<u8>, entries: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let (start, mut restarts, mut handle) = (file.len(), Vec::new(), Vec::new());
    for (key, value) in entries {
        restarts.push((file.len() - start) as u32);
        [0, key.len(), value.len()].into_iter().for_each(|number| encode_varint(number as u64, file));
        file.extend(key.bytes().chain(value.iter().copied()));
    }
    restarts.resize(restarts.len().max(1), 0);
    restarts.push(restarts.len() as u32);
    file.extend(restarts.into_iter().flat_map(u32::to_le_bytes));
    [start, file.len() - start].into_iter().for_each(|number| encode_varint(number as u64, &mut handle));
    // No compression.
    file.push(0);
    file.extend(masked(crc32c::crc32c(&file[start..])).to_le_bytes());
    handle
}

#[cfg(test)]
mod tests {
    use super::{block_entries, encode_varint};

    /// One key of 1,000 bytes, and `copies` more that share all of it.
    fn block(copies: usize) -> Vec<u8> {
        let mut block = Vec::new();
        for [shared, own] in [[0, 1000]].into_iter().chain(vec![[1000, 0]; copies]) {
            [shared, own, 0].into_iter().for_each(|number| encode_varint(number, &mut block));
            block.resize(block.len() + own as usize, b'k');
        }
        [block, vec![0; 4]].concat()
    }

    #[test]
    fn shared_prefixes_cannot_fill_the_memory() {
        assert_eq!(block_entries(&block(15)).unwrap().len(), 16);
        assert!(block_entries(&block(1000)).is_err());
    }
}
