//! Splits a file at its `---` lines. kubectl does that too before it parses anything.

pub struct Document<'a> {
    pub text: &'a str,
    pub first_line: u64,
    /// The path in Helm's comment `# Source: …`. A file of crds/ can hold several documents and has
    /// only one such comment, so it holds until the next.
    pub helm_source: Option<&'a str>,
}

/// Documents that hold only comments are left out.
pub fn split(text: &str) -> impl Iterator<Item = Document<'_>> {
    let (mut rest, mut line_number, mut helm_source) = (text, 1, None);
    std::iter::from_fn(move || {
        let is_content = |line: &str| {
            !(line.trim().is_empty() || line.trim_start().starts_with('#') || line.starts_with('%'))
        };
        let mut lines = rest.split_inclusive('\n').peekable();
        while let Some(line) = lines.next_if(|line| is_separator(line) || !is_content(line)) {
            helm_source = line.strip_prefix("# Source: ").map(str::trim).or(helm_source);
            (rest, line_number) = (rest.split_at(line.len()).1, line_number + 1);
        }
        let own = lines.take_while(|line| !is_separator(line));
        let (count, bytes) =
            own.fold((0, 0), |(count, bytes), line| (count + 1, bytes + line.len()));
        let (text, first_line);
        ((text, rest), first_line) = (rest.split_at(bytes), line_number);
        line_number += count;
        (count > 0).then_some(Document { text, first_line, helm_source })
    })
}

fn is_separator(line: &str) -> bool {
    line.strip_prefix("---")
        .map(str::trim)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('#'))
}
