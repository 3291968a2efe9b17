//! Characters that change the order in which a browser shows text.

/// Writes them as `\uXXXX` in the text of a page, so that a name reads in its real order.
///
/// JSON and TOML that are copied from the page keep their meaning. Attributes are left alone, so
/// links and forms still carry the real name. Users' `<` and `>` must be escaped already.
///
/// ```
/// let page = "<a title=\"\u{202e}\">\u{202e}emca שלום\u{200f}</a>";
/// let revealed = "<a title=\"\u{202e}\">\\u202eemca שלום\u{200f}</a>";
/// assert_eq!(lasthop_drawing::reveal_reordering(page), revealed);
/// ```
pub fn reveal_reordering(html: &str) -> String {
    let mut revealed = String::with_capacity(html.len());
    let mut in_tag = false;
    for c in html.chars() {
        in_tag = c == '<' || (in_tag && c != '>');
        if !in_tag && reorders(c) {
            revealed += &format!("\\u{:04x}", u32::from(c));
        } else {
            revealed.push(c);
        }
    }
    revealed
}

/// Separators, embeddings, overrides and isolates. The direction marks that are common in Hebrew
/// and Arabic stay, since they can do no more than a letter can.
fn reorders(c: char) -> bool {
    matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}
