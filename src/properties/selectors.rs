//! Selectors as text, against a second reading that works on tokens.

use noderoll_core::model::Selector;
use serde_json::{Value, json};

use super::{Parser, texts};

pub const SELECTORS: Parser = Parser {
    name: "selectors",
    examples: || texts(&["app=web", "a.io/rank > 2,rank<9", "app in (db, web),tier notin(x)", "!old, a != b,c==,d"]),
    check,
};

const SIGNS: [&str; 9] = ["!=", "==", "=", "!", "<", ">", "(", ")", ","];

fn check(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let expected = requirements(&tokens(&text)).map(|all| json!({"matchExpressions": all}));
    let expected = expected.map(|structure| serde_json::from_value::<Selector>(structure).unwrap());
    assert_eq!(text.parse().ok(), expected);
    expected.is_some()
}

fn tokens(mut text: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    while !text.trim_start().is_empty() {
        text = text.trim_start();
        let word = || text.find(|it: char| it.is_whitespace() || "!=<>(),".contains(it)).unwrap_or(text.len());
        let length = SIGNS.iter().find(|sign| text.starts_with(**sign)).map_or_else(word, |sign| sign.len());
        tokens.push(&text[..length]);
        text = &text[length..];
    }
    tokens
}

fn requirements(mut tokens: &[&str]) -> Option<Vec<Value>> {
    let mut all = Vec::new();
    loop {
        let has_list = tokens.get(2) == Some(&"(") && matches!(tokens[1], "in" | "notin");
        let start = if has_list { tokens.iter().position(|token| *token == ")")? } else { 0 };
        let end = tokens[start..].iter().position(|token| *token == ",").map_or(tokens.len(), |at| start + at);
        all.push(requirement(&tokens[..end])?);
        let Some(rest) = tokens.get(end + 1..) else { return Some(all) };
        tokens = rest;
    }
}

fn requirement(tokens: &[&str]) -> Option<Value> {
    let value = |tokens: &[&str]| match tokens {
        [] => Some(String::new()),
        [word] => is_word(word).then(|| word.to_string()),
        _ => None,
    };
    let list = |tokens: &[&str]| tokens.split(|token| *token == ",").map(value).collect::<Option<Vec<_>>>();
    let number = |word: &str| word.parse::<i64>().ok().map(|_| vec![word.to_owned()]);
    let (key, operator, values) = match tokens {
        [key] => (key, "Exists", vec![]),
        ["!", key] => (key, "DoesNotExist", vec![]),
        [key, "=" | "==", rest @ ..] => (key, "In", vec![value(rest)?]),
        [key, "!=", rest @ ..] => (key, "NotIn", vec![value(rest)?]),
        [key, ">", word] => (key, "Gt", number(word)?),
        [key, "<", word] => (key, "Lt", number(word)?),
        [key, "in", "(", rest @ .., ")"] => (key, "In", list(rest)?),
        [key, "notin", "(", rest @ .., ")"] => (key, "NotIn", list(rest)?),
        _ => return None,
    };
    let is_key = key.split('/').count() <= 2 && key.split('/').all(is_word);
    is_key.then(|| json!({"key": key, "operator": operator, "values": values}))
}

fn is_word(word: &str) -> bool {
    let inner = ['-', '_', '.'];
    !word.is_empty()
        && word.trim_matches(inner) == word
        && word.replace(inner, "").bytes().all(|it| it.is_ascii_alphanumeric())
}
