"""A few words in each of the encodings that files still come in."""

LEGACY = {
    "shift_jis": "運河の水門を表で確認",
    "euc_jp": "運河の水門を確認",
    "iso2022_jp": "運河の水門を確認",
    "gbk": "运河船闸开放时间",
    "big5": "運河船閘許可時間",
    "euc_kr": "운하 수문 개방 시간",
    "cp1250": "Śluza będzie zamknięta",
    "cp1251": "Шлюз закрыт до утра",
    "cp1252": "L’écluse coûte 5 €",
    "koi8_r": "Шлюз закрыт до утра",
}
