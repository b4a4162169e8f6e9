//! The arms that one decision is among.

/// The arms to draw for, by position, or `None` for all. Scores come in the same order.
pub type Among<'a> = Option<&'a [usize]>;

/// The positions of the arms to score, out of `len`.
pub fn positions(among: Among, len: usize) -> impl Iterator<Item = usize> + Clone {
    (0..among.map_or(len, <[_]>::len)).map(move |index| position(among, index))
}

/// The position of the arm that has the score at `index`.
pub fn position(among: Among, index: usize) -> usize {
    among.map_or(index, |arms| arms[index])
}
