//! Solves the level's few dozen linear equations. The sums are in a fixed order, so a seed gives
//! the same simulation on every CPU.

/// `L` in `A = L Lᵀ`, row by row.
pub struct Cholesky(Vec<Vec<f64>>);

impl Cholesky {
    /// `rows` is the lower triangle of a positive definite matrix.
    pub fn new(mut rows: Vec<Vec<f64>>) -> Cholesky {
        for i in 0..rows.len() {
            let (above, row) = rows.split_at_mut(i);
            let (row, diagonal) = row[0].split_at_mut(i);
            substitute(above, row);
            // Where rounding has left nothing of the diagonal, a trace of it stands in.
            diagonal[0] = (diagonal[0] - dot(row, row)).max(1e-14 * diagonal[0].abs()).sqrt();
        }
        Cholesky(rows)
    }

    /// `A⁻¹ b`.
    pub fn solve(&self, mut b: Vec<f64>) -> Vec<f64> {
        substitute(&self.0, &mut b);
        for (i, row) in self.0.iter().enumerate().rev() {
            b[i] /= row[i];
            let known = b[i];
            b.iter_mut().zip(&row[..i]).for_each(|(b, entry)| *b -= entry * known);
        }
        b
    }

    /// `ln |A|`.
    pub fn ln_determinant(&self) -> f64 {
        self.0.iter().enumerate().map(|(i, row)| 2.0 * libm::log(row[i])).sum()
    }

    /// `bᵀ A⁻¹ b`.
    pub fn quadratic_form(&self, mut b: Vec<f64>) -> f64 {
        substitute(&self.0, &mut b);
        dot(&b, &b)
    }
}

/// Replaces `b` with `L⁻¹ b`.
fn substitute(rows: &[Vec<f64>], b: &mut [f64]) {
    for (i, row) in rows.iter().enumerate() {
        b[i] = (b[i] - dot(&row[..i], &b[..i])) / row[i];
    }
}

/// Four running sums let the CPU work on four products at once.
fn dot(a: &[f64], b: &[f64]) -> f64 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<4>(), b.as_chunks::<4>());
    let mut sums = [0.0; 4];
    for (a, b) in a.iter().zip(b) {
        sums = std::array::from_fn(|lane| sums[lane] + a[lane] * b[lane]);
    }
    sums.iter().sum::<f64>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f64>()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_undoes_a_product_with_the_matrix() {
        let entry = |i: usize, j: usize| 0.8f64.powi(i.abs_diff(j) as i32);
        let cholesky =
            Cholesky::new((0..9).map(|i| (0..=i).map(|j| entry(i, j)).collect()).collect());
        let x: Vec<f64> = (0..9).map(|i| f64::from(i * i % 7) - 3.0).collect();
        let b: Vec<f64> = (0..9).map(|i| (0..9).map(|j| entry(i, j) * x[j]).sum()).collect();
        assert!((cholesky.quadratic_form(b.clone()) - dot(&b, &x)).abs() < 1e-9);
        assert!(cholesky.solve(b).iter().zip(&x).all(|(found, x)| (found - x).abs() < 1e-9));
    }
}
