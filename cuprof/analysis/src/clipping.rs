//! Cutting names to a width.

use std::collections::{BTreeMap, HashMap, HashSet};

/// How many places a name that is cut can show, besides its start.
const MAX_DIFFERENCES: usize = 2;

pub fn clipped(text: &str, width: usize) -> String {
    if text.chars().count() > width {
        text.chars().take(width - 1).chain(['…']).collect()
    } else {
        text.to_owned()
    }
}

/// Cuts each text to `width`, such that different texts still look different. A text that would
/// look like another shows its start, and then the place where it differs.
pub fn clipped_apart(texts: &[&str], width: usize) -> Vec<String> {
    // This map has, for each text, the positions at which it differs from the texts that it looked
    // like.
    let mut differences: BTreeMap<&str, Vec<usize>> =
        texts.iter().map(|&text| (text, Vec::new())).collect();
    for _ in 0..MAX_DIFFERENCES {
        let mut alike: HashMap<String, Vec<&str>> = HashMap::new();
        for (&text, positions) in &differences {
            let line = clipped_around(text, positions, width);
            alike.entry(line).or_default().push(text);
        }
        for group in alike.values().filter(|group| group.len() > 1) {
            for (index, &text) in group.iter().enumerate() {
                // The group is sorted, so a text has most in common with a neighbour.
                let neighbours = [group[..index].last(), group.get(index + 1)];
                let lengths = neighbours.into_iter().flatten();
                let position = lengths.map(|other| common_length(text, other)).max();
                let positions = differences.entry(text).or_default();
                positions.extend(position);
                positions.sort_unstable();
            }
        }
    }

    let (mut shown, mut taken) = (HashMap::new(), HashSet::new());
    for (text, positions) in differences {
        let plain = clipped_around(text, &positions, width);
        // Texts that differ at more places than there is room for get numbers.
        let (mut line, mut number) = (plain.clone(), 1);
        while !taken.insert(line.clone()) {
            number += 1;
            let suffix = format!(" ({number})");
            line = clipped(&plain, width - suffix.len()) + &suffix;
        }
        shown.insert(text, line);
    }
    texts.iter().map(|text| shown[text].clone()).collect()
}

/// Cuts `text` to `width`, keeping its start and what is around each of `positions`.
fn clipped_around(text: &str, positions: &[usize], width: usize) -> String {
    let length = text.chars().count();
    if length <= width {
        return text.to_owned();
    }
    let piece_width = width / (positions.len() + 1);
    let mut line = clipped(text, piece_width);
    for position in positions {
        let start = position
            .saturating_sub(piece_width / 2)
            .min(length - piece_width);
        let piece: String = text.chars().skip(start).collect();
        line += &clipped(&piece, piece_width);
    }
    line
}

/// Returns how many characters two texts share at their start.
fn common_length(first: &str, second: &str) -> usize {
    let pairs = first.chars().zip(second.chars());
    pairs.take_while(|(left, right)| left == right).count()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn names_that_are_cut_show_where_they_differ() {
        let name = |kind| format!("elementwise_kernel<4, BinaryFunctor<{kind}>, array<char*, 3> >");
        let (float, double) = (name("float"), name("double"));
        assert_eq!(
            clipped_apart(&[&float, "short", &double, &float], 32),
            [
                "elementwise_ker…Functor<float>,…",
                "short",
                "elementwise_ker…Functor<double>…",
                "elementwise_ker…Functor<float>,…"
            ]
        );
    }

    #[test]
    fn different_texts_never_look_the_same() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let mut text = || -> String {
                let length = random.usize(25..90);
                let mut character = || if random.u8(..40) == 0 { 'é' } else { 'a' };
                (0..length).map(|_| character()).collect()
            };
            let texts: BTreeSet<String> = (0..20).map(|_| text()).collect();
            let texts: Vec<&str> = texts.iter().map(String::as_str).collect();
            let shown: BTreeSet<String> = clipped_apart(&texts, 30).into_iter().collect();
            assert_eq!(shown.len(), texts.len(), "{texts:#?}");
            assert!(shown.iter().all(|text| text.chars().count() <= 30));
        }
    }
}
