//! How the id of a unit's decision names its unit, so that a report by id and one by unit are the
//! same report.
//!
//! An id has no byte to spare, so the unit's key takes the place of what such an id can do without:
//! the slot, the window and the generation, which the map of units has, and the top half of the
//! serial number. So the id is also the same on every visit.

use super::token::{DecisionToken, PROVISIONAL, Serial, UnitKey};

const FLAGS: usize = 1;
const NAMES_UNIT: u8 = 1 << 7;
const KEY_BYTES: [usize; 12] = [2, 9, 10, 22, 23, 24, 25, 26, 27, 42, 43, 44];
/// What those bytes are read as: slot 0, no window and an unknown generation.
const LEFT_OUT: [u8; 12] = [0, 0, 0, 255, 255, 255, 255, 255, 255, 0, 0, 0];

/// The header of a token's id. Only release 0.1.0 issued numbers that leave no room for the unit.
pub fn header(token: &DecisionToken) -> [u8; DecisionToken::BYTES] {
    let Some(owner) = token.owner.filter(|_| token.serial.number < Serial::PER_ISSUER) else {
        return token.header();
    };
    let mut header = DecisionToken { deadline: token.issued, ..*token }.header();
    header[FLAGS] |= NAMES_UNIT;
    KEY_BYTES.into_iter().zip(owner.0).for_each(|(index, byte)| header[index] = byte);
    header
}

/// Takes the unit out of an id's `body`.
pub fn detach(body: &mut [u8]) -> Option<UnitKey> {
    (body[FLAGS] & (NAMES_UNIT | PROVISIONAL) == NAMES_UNIT).then(|| {
        body[FLAGS] &= !NAMES_UNIT;
        UnitKey(std::array::from_fn(|i| std::mem::replace(&mut body[KEY_BYTES[i]], LEFT_OUT[i])))
    })
}
