//! Works out the operators inside a Flink vertex.
//!
//! A vertex's name joins their names, as in `a -> (b -> c, d)`, but a name may itself hold an arrow
//! or a comma. Its description has their tree, one operator a line, but describes some instead of
//! naming them. Combining the two gives both the names and the tree.

/// One operator of a chain.
#[derive(Debug, PartialEq)]
pub(super) struct ChainedOperator {
    pub name: String,
    /// Mostly the name again; for a window, its assigner and trigger.
    pub description: String,
    /// The place in the chain of the operator that feeds it.
    pub parent: Option<usize>,
}

const ARROW: &str = " -> ";

/// The operators of a vertex, head first. `is_operator` tells whether there are metrics under a name.
pub(super) fn parse(
    name: &str,
    description: &str,
    is_operator: impl Fn(&str) -> bool,
) -> Vec<ChainedOperator> {
    let (name, mut links) = (without_index(name), tree(description));
    // Flink can be set to describe a chain on one line, and did so before 1.15.
    if links.len() == 1 && name.contains(ARROW) && !is_operator(name) {
        let link = |(place, name): (usize, &str)| ChainedOperator {
            name: name.into(),
            description: name.into(),
            parent: place.checked_sub(1),
        };
        return name.split(ARROW).enumerate().map(link).collect();
    }
    name_links(name, &mut links);
    links
}

/// `pipeline.vertex-name-include-index-prefix` puts `[vertex-3]` before the name, and in no metric.
fn without_index(name: &str) -> &str {
    let split = name.strip_prefix("[vertex-").and_then(|rest| rest.split_once(']'));
    split.filter(|(index, _)| index.parse::<usize>().is_ok()).map_or(name, |(_, rest)| rest)
}

/// Reads lines such as `:  +- parse`, in which each level takes three characters.
fn tree(description: &str) -> Vec<ChainedOperator> {
    let mut links = Vec::<ChainedOperator>::new();
    let mut path = Vec::new();
    for line in description.trim_end_matches("<br/>").split("<br/>") {
        let (mut text, mut depth) = (line, 1);
        while let Some(rest) = text.strip_prefix("   ").or(text.strip_prefix(":  ")) {
            (text, depth) = (rest, depth + 1);
        }
        let branch = text.strip_prefix("+- ").or(text.strip_prefix(":- "));
        let text = match (branch.filter(|_| depth <= path.len()), links.last_mut()) {
            (Some(text), _) => text,
            (None, None) => line,
            // A description with line breaks of its own.
            (None, Some(link)) => {
                link.description += &format!("\n{}", html_escape::decode_html_entities(line));
                continue;
            }
        };
        path.truncate(depth);
        let description = html_escape::decode_html_entities(text).into_owned();
        links.push(ChainedOperator {
            name: description.clone(),
            description,
            parent: path.last().copied(),
        });
        path.push(links.len() - 1);
    }
    links
}

/// Cuts the vertex's name at the separators that the tree predicts. If it does not fit, descriptions stand in.
fn name_links(mut rest: &str, links: &mut [ChainedOperator]) {
    let separators: Vec<_> = (0..links.len()).map(|place| separator(links, place)).collect();
    for (place, (link, separator)) in links.iter_mut().zip(&separators).enumerate() {
        let cut = if place + 1 == separators.len() {
            rest.strip_suffix(separator.as_str()).map(|name| (name, ""))
        } else {
            let after = rest
                .strip_prefix(&link.description)
                .and_then(|it| it.strip_prefix(separator.as_str()));
            after
                .map(|after| (&rest[..link.description.len()], after))
                .or(rest.split_once(separator.as_str()))
        };
        let Some((name, after)) = cut else { return };
        (link.name, rest) = (name.to_owned(), after);
    }
}

/// What follows an operator's name in the vertex's.
fn separator(links: &[ChainedOperator], place: usize) -> String {
    let forks = |parent: usize| links.iter().filter(|link| link.parent == Some(parent)).count() > 1;
    let next_parent = links.get(place + 1).and_then(|next| next.parent);
    if next_parent == Some(place) {
        return format!("{ARROW}{}", if forks(place) { "(" } else { "" });
    }
    let ancestors = std::iter::successors(links[place].parent, |&it| links[it].parent);
    let closed =
        ancestors.take_while(|&it| Some(it) != next_parent).filter(|&it| forks(it)).count();
    ")".repeat(closed) + if next_parent.is_some() { ", " } else { "" }
}

#[cfg(test)]
mod tests {
    use super::parse;

    fn names(name: &str, description: &str) -> Vec<(String, Option<usize>)> {
        let links = parse(name, description, |name| name == "one -> name");
        links.into_iter().map(|link| (link.name, link.parent)).collect()
    }

    #[track_caller]
    fn check(name: &str, description: &str, expected: &[(&str, Option<usize>)]) {
        let expected: Vec<_> =
            expected.iter().map(|&(name, parent)| (name.to_owned(), parent)).collect();
        assert_eq!(names(name, description), expected);
    }

    #[test]
    fn a_name_may_hold_arrows_and_markup() {
        check(
            "a -> <é> -> f -> g",
            "a<br/>+- &lt;&eacute;&gt; -&gt; f<br/>   +- g<br/>",
            &[("a", None), ("<é> -> f", Some(0)), ("g", Some(1))],
        );
        check("one -> name", "one -&gt; name<br/>", &[("one -> name", None)]);
    }

    #[test]
    fn a_described_operator_gets_its_name_from_the_vertex() {
        check(
            "sum -> out",
            "Window(Tumbling(5), EventTimeTrigger)<br/>second line<br/>+- out<br/>",
            &[("sum", None), ("out", Some(0))],
        );
    }

    #[test]
    fn the_index_of_a_vertex_is_no_part_of_its_head() {
        let expected = [("Source: a", None), ("b", Some(0))];
        check("[vertex-12]Source: a -> b", "Source: a<br/>+- b<br/>", &expected);
        check("[vertex-0]Source: a -> b", "Source: a -&gt; b", &expected);
        check("[vertex-a]b", "[vertex-a]b<br/>", &[("[vertex-a]b", None)]);
    }

    #[test]
    fn forks_keep_their_shape() {
        check(
            "a -> (b -> (c, d), e -> f)",
            "a<br/>:- B<br/>:  :- c<br/>:  +- D<br/>+- e<br/>   +- F<br/>",
            &[
                ("a", None),
                ("b", Some(0)),
                ("c", Some(1)),
                ("d", Some(1)),
                ("e", Some(0)),
                ("f", Some(4)),
            ],
        );
    }

    #[test]
    fn without_a_tree_the_name_is_cut_at_its_arrows() {
        check("a -> b", "a -&gt; b", &[("a", None), ("b", Some(0))]);
        check("a", "", &[("a", None)]);
        check("other", "a<br/>+- b<br/>", &[("a", None), ("b", Some(0))]);
    }
}
