//! The HTTP requests that await a response, whose methods say how that is framed.

#[derive(Clone, Copy)]
pub enum Method {
    Other,
    /// Its response has the headers of a body, but no body.
    Head,
    /// If it succeeds, the rest of the connection is a tunnel.
    Connect,
}

impl Method {
    pub fn named(name: &[u8]) -> Self {
        match name {
            b"HEAD" => Self::Head,
            b"CONNECT" => Self::Connect,
            _ => Self::Other,
        }
    }
}

#[derive(Default)]
pub struct Requests {
    /// Two bits for each, the oldest lowest. Those that find no room count as `Other`.
    methods: u64,
    len: u32,
}

impl Requests {
    pub fn push(&mut self, method: Method) {
        self.methods |= (method as u64).unbounded_shl(self.len.saturating_mul(2));
        self.len = self.len.saturating_add(1);
    }

    pub fn pop(&mut self) -> Method {
        let oldest = self.methods & 3;
        (self.methods, self.len) = (self.methods >> 2, self.len.saturating_sub(1));
        [Method::Other, Method::Head, Method::Connect][oldest as usize]
    }
}
