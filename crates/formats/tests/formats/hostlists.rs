use packetloom_formats::hostlist::expand;

#[test]
fn ranges_keep_their_padding_and_the_last_bracket_varies_fastest() {
    assert_eq!(expand("a-n[1-2],n[3]").unwrap(), ["a-n1", "a-n2", "n3"]);
    assert_eq!(expand("r[0-1]g[09-10]x").unwrap(), ["r0g09x", "r0g10x", "r1g09x", "r1g10x"]);
    assert_eq!(expand("n[9-10], m").unwrap(), ["n9", "n10", "m"]);
}

#[test]
fn broken_and_huge_lists_are_refused() {
    for list in ["n[1-", "n1]", "n[]", "n[3-1]", "n[a]", "n[[1]]"] {
        assert!(expand(list).unwrap_err().starts_with("expected"), "{list}");
    }
    for list in ["n[0-18446744073709551615]", "n[0-9999]m[0-9999]"] {
        assert!(expand(list).unwrap_err().contains("more than"), "{list}");
    }
}
