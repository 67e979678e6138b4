"""Datagrams that BomberClone 0.11.9 sent, or was seen to accept."""

SENT = {
    "game_wait": (b"GAME:BomberClone\t0.11.9\tAlice's Game\tIPv4\t1\t16\twait"),
    "game_ready": (b"GAME:BomberClone\t0.11.9\tAlice's Game\tIPv4\t3\t16\tready"),
    "game_update": (b"GAME:BomberClone\t0.11.9\tAlice's Game\tIPv4\t3\t16\tupdate"),
    "game_running": (b"GAME:BomberClone\t0.11.9\tAlice's Game\tIPv4\t3\t16\trunning"),
    "game_error": (b"GAME:BomberClone\t0.11.9\tAlice's Game\tIPv4\t2\t16\terror"),
    "quit_from_host": (b"QUIT:"),
    "quit_from_non_host": (b"QUIT:"),
    "listgames": (b"LISTGAMES:BomberClone"),
    "listquit": (b"LISTQUIT:"),
    "game_default_name": (
        b"GAME:BomberClone\t0.11.9\tPlayer1's Game\tIPv4\t1\t16\twait"
    ),
    "game_empty_name": (b"GAME:BomberClone\t0.11.9\t\tIPv4\t1\t16\twait"),
    "game_name_31": (
        b"GAME:BomberClone\t0.11.9\tLLLLLLLLLLLLLLLLLLLLLLLLLLLLLLL\tIPv4\t1\t16\twait"
    ),
    "game_name_utf8": (
        b"GAME:BomberClone\t0.11.9\tJ\xc3\xbcrgen \xe2\x98\x83\tIPv4\t1\t16\twait"
    ),
    "game_name_latin1": (b"GAME:BomberClone\t0.11.9\tJ\xfcrgen\tIPv4\t1\t16\twait"),
    "game_password_4_players": (b"GAME:BomberClone\t0.11.9\tpw\tIPv4\t1\t4\twait"),
    "game_ipv6": (b"GAME:BomberClone\t0.11.9\tSix\tIPv6\t1\t16\twait"),
}
ACCEPTED = {
    "entry": (
        b"ENTRY:1\t127.0.0.1\t12000\tBomberClone"
        b"\t0.11.9\tIPv4\tAlice's Game\twait\t1\t16"
    ),
    "entry_ipv6": (b"ENTRY:1\t::1\t12000\tBomberClone\t0.11.9\tIPv6\tSix\twait\t1\t16"),
    "entry_newline": (
        b"ENTRY:2\t127.0.0.1\t12502\tBomberClone\t0.11.9\tIPv4\tnl\twait\t1\t16\n"
    ),
    "entry_nul": (
        b"ENTRY:3\t127.0.0.1\t12503\tBomberClone\t0.11.9\tIPv4\tnul\twait\t1\t16\x00"
    ),
    "entry_extra_field": (
        b"ENTRY:1\t127.0.0.1\t12500\tBomberClone\t0.11.9\tIPv4\tn\twait\t1\t16\tData"
    ),
    "entry_latin1": (
        b"ENTRY:12\t127.0.0.1\t13012\tBomberClone"
        b"\t0.11.9\tIPv4\tJ\xfcrgen latin1\twait\t1\t16"
    ),
    "entry_utf8": (
        b"ENTRY:11\t127.0.0.1\t13011\tBomberClon"
        b"e\t0.11.9\tIPv4\tJ\xc3\xbcrgen utf8\twait\t1\t16"
    ),
    "delentry": (b"DELENTRY:1"),
}
