//! The parameters of many arms, laid out for SIMD, and the loop that draws from them.

use std::marker::PhantomData;

use multiversion::multiversion;
use rand::Rng;

use super::Among;
use super::noise::{Noise, bits, noise};

/// Arms are drawn this many at a time on every CPU, so that all use the same random numbers.
const LANES: usize = 16;

/// A kind of distribution, as a rule that turns noise into a deviation.
pub trait Family {
    /// The deviation, and whether it stands. It must not branch.
    fn quick(terms: [f32; 4], noise: Noise) -> (f32, bool);

    /// The deviation where the quick one did not stand.
    fn careful(shapes: [f64; 2], noise: Noise, rng: &mut impl Rng) -> f64;
}

/// One arm, whose draw is `centre + spread * deviation`. Only the deviation is an `f32`, so a
/// posterior that is narrow beside its mean keeps its digits.
#[derive(Debug, Clone, Copy, Default)]
pub struct Row {
    pub centre: f64,
    pub spread: f64,
    pub terms: [f32; 4],
    pub shapes: [f64; 2],
}

#[derive(Debug, Clone, Default)]
#[repr(align(64))]
struct Block {
    centre: [f64; LANES],
    spread: [f64; LANES],
    terms: [[f32; LANES]; 4],
}

#[derive(Debug, Clone)]
pub struct Table<F> {
    blocks: Vec<Block>,
    shapes: Vec<[f64; 2]>,
    family: PhantomData<F>,
}

impl<F: Family> Table<F> {
    pub fn new(len: usize, row: Row) -> Self {
        let block = Block {
            centre: [row.centre; LANES],
            spread: [row.spread; LANES],
            terms: row.terms.map(|term| [term; LANES]),
        };
        let blocks = vec![block; len.div_ceil(LANES)];
        Self { blocks, shapes: vec![row.shapes; len], family: PhantomData }
    }

    /// The rows that it gains are to be set.
    pub fn resize(&mut self, len: usize) {
        self.blocks.resize_with(len.div_ceil(LANES), Block::default);
        self.shapes.resize(len, [0.0; 2]);
    }

    #[inline]
    pub fn set(&mut self, arm: usize, row: Row) {
        let (block, lane) = (&mut self.blocks[arm / LANES], arm % LANES);
        block.centre[lane] = row.centre;
        block.spread[lane] = row.spread;
        set_lane(&mut block.terms, lane, row.terms);
        self.shapes[arm] = row.shapes;
    }

    /// The centre and the spread that were set.
    pub fn place(&self, arm: usize) -> [f64; 2] {
        let (block, lane) = (&self.blocks[arm / LANES], arm % LANES);
        [block.centre[lane], block.spread[lane]]
    }

    pub fn shapes(&self, arm: usize) -> [f64; 2] {
        self.shapes[arm]
    }

    /// Replaces `draws` with one for each arm.
    pub fn draw(&self, among: Among, rng: &mut impl Rng, draws: &mut Vec<f64>) {
        let len = among.map_or(self.shapes.len(), <[_]>::len);
        draws.resize(len.next_multiple_of(LANES), 0.0);
        let (chunks, _) = draws.as_chunks_mut();
        match among {
            None => {
                for ((block, shapes), out) in
                    self.blocks.iter().zip(self.shapes.chunks(LANES)).zip(chunks)
                {
                    block.draw::<F>(shapes.len(), |lane| shapes[lane], rng, out);
                }
            }
            Some(arms) => {
                for (arms, out) in arms.chunks(LANES).zip(chunks) {
                    self.gather(arms).draw::<F>(
                        arms.len(),
                        |lane| self.shapes[arms[lane]],
                        rng,
                        out,
                    );
                }
            }
        }
        draws.truncate(len);
    }

    fn gather(&self, arms: &[usize]) -> Block {
        let mut gathered = Block::default();
        for (lane, arm) in (0..LANES).zip(arms) {
            let (block, from) = (&self.blocks[arm / LANES], arm % LANES);
            gathered.centre[lane] = block.centre[from];
            gathered.spread[lane] = block.spread[from];
            set_lane(&mut gathered.terms, lane, get_lane(&block.terms, from));
        }
        gathered
    }
}

impl Block {
    /// Draws for the first `len` lanes: all at once, then one by one where that left a doubt.
    #[inline]
    fn draw<F: Family>(
        &self,
        len: usize,
        shapes: impl Fn(usize) -> [f64; 2],
        rng: &mut impl Rng,
        out: &mut [f64; LANES],
    ) {
        let seed = rng.next_u64();
        let mut doubts = draw_quickly::<F>(self, seed, out) & ((1 << len) - 1);
        while doubts != 0 {
            let lane = doubts.trailing_zeros() as usize;
            let deviation = F::careful(shapes(lane), noise(bits(seed, lane)), rng);
            out[lane] = self.centre[lane] + self.spread[lane] * deviation;
            doubts &= doubts - 1;
        }
    }
}

/// Returns a bit for each lane whose draw does not stand.
///
/// The middle loop is kept free of 64-bit values, any one of which would halve its width.
#[multiversion(targets = "simd")]
fn draw_quickly<F: Family>(block: &Block, seed: u64, out: &mut [f64; LANES]) -> u32 {
    let mut words = [[0; LANES]; 4];
    for lane in 0..LANES {
        set_lane(&mut words, lane, bits(seed, lane));
    }
    let (mut deviations, mut doubts) = ([0.0; LANES], 0);
    for (lane, deviation) in deviations.iter_mut().enumerate() {
        let stands;
        (*deviation, stands) =
            F::quick(get_lane(&block.terms, lane), noise(get_lane(&words, lane)));
        doubts |= u32::from(!stands) << lane;
    }
    for (lane, out) in out.iter_mut().enumerate() {
        *out = block.centre[lane] + block.spread[lane] * f64::from(deviations[lane]);
    }
    doubts
}

#[inline(always)]
fn get_lane<T: Copy>([a, b, c, d]: &[[T; LANES]; 4], lane: usize) -> [T; 4] {
    [a[lane], b[lane], c[lane], d[lane]]
}

#[inline(always)]
fn set_lane<T>([a, b, c, d]: &mut [[T; LANES]; 4], lane: usize, values: [T; 4]) {
    [a[lane], b[lane], c[lane], d[lane]] = values;
}
