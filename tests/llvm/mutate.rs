//! Small random changes to a text.

use fastrand::Rng;

const WORDS: &str = "void i1 i7 i64 i128 i129 half double ptr token %0 @k poison null 0 -1 255 \
    4294967296 18446744073709551615 zeroinitializer { } [ ] < > ( ) , \" ; * = ! # é \0 {} label \
    addrspace(3) addrspace(8) metadata asm";
const TYPES: [&str; 8] = [
    "<256 x i1>",
    "<3 x half>",
    "<1 x i32>",
    "<2 x ptr addrspace(5)>",
    "[0 x i8]",
    "{ i32, [2 x float] }",
    "ptr addrspace(8)",
    "bfloat",
];

/// Cuts the text short, or replaces, drops or swaps a few of its words or lines.
pub fn mutate(text: &str, rng: &mut Rng) -> String {
    if rng.usize(..20) == 0 {
        return text[..text.floor_char_boundary(rng.usize(..=text.len()))].to_owned();
    }
    let by_lines = rng.usize(..5) == 0;
    let splits = |letter: char| letter == '\n' || !by_lines && " ,()".contains(letter);
    let mut pieces = Vec::new();
    for piece in text.split_inclusive(splits) {
        let word = piece.trim_end_matches(splits);
        pieces.push((word, &piece[word.len()..]));
    }
    for _ in 0..rng.usize(1..=2) {
        let (at, other) = (rng.usize(..pieces.len()), rng.usize(..pieces.len()));
        let old = pieces[at].0;
        let new = match rng.usize(..5) {
            0 => "",
            1 => rng.choice(WORDS.split(' ').collect::<Vec<_>>()).unwrap(),
            2 => rng.choice(TYPES).unwrap(),
            _ => pieces[other].0,
        };
        // A word that changes everywhere more often leaves the types consistent.
        if rng.bool() && !old.is_empty() {
            pieces.iter_mut().filter(|piece| piece.0 == old).for_each(|piece| piece.0 = new);
        }
        pieces[at].0 = new;
    }
    pieces.into_iter().flat_map(<[&str; 2]>::from).collect()
}
