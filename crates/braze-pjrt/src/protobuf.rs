//! The wire format of protocol buffers.

/// A message, written field by field.
#[derive(Default)]
pub struct Message(pub Vec<u8>);

impl Message {
    pub fn number(mut self, field: usize, number: usize) -> Self {
        self.0.extend(varint(field << 3).chain(varint(number)));
        self
    }

    pub fn bytes(mut self, field: usize, bytes: &[u8]) -> Self {
        self.0.extend(varint(field << 3 | 2).chain(varint(bytes.len())));
        self.0.extend_from_slice(bytes);
        self
    }
}

/// Seven bits to a byte, lowest first. The top bit says that more follow.
pub fn varint(number: usize) -> impl Iterator<Item = u8> {
    let rests = std::iter::successors(Some(number), |rest| Some(rest >> 7).filter(|&rest| rest != 0));
    rests.map(|rest| if rest < 0x80 { rest as u8 } else { rest as u8 | 0x80 })
}
