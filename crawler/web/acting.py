"""Words that suggest that a button, or the address behind it, does something besides showing more.

A match only keeps the crawler from pressing or following. The patterns are valid in JavaScript too.
"""

import re
from urllib.parse import unquote_plus

_WORDS = (
    r"buy|purchase|check ?out|pay|order(?! ?by|=)|(?:add ?to ?)?(?:cart|basket|bag|wish ?list)|add ?to"
    r"|book now|reserve|bid|donate|delete|remove|destroy|clear|empty|cancel|reset|send|submit|save"
    r"|(?:sign|log) ?(?:up|in|out|off)|register|accept|agree|allow|consent|cookies?|confirm|reject|approve"
    r"|like|(?:up|down)?vote|(?:un)?(?:follow|subscribe)"
    r"|kaufen|bestellen|warenkorb|kasse|l(?:ö|oe)schen|entfernen|leeren|(?:ab)?senden|abschicken|akzeptieren"
    r"|zustimmen|einverstanden|abonnieren|a[bn]melden"
    r"|acheter|commander|panier|payer|supprimer|vider|envoyer|accepter?|abonner"
    r"|comprar?|pagar|carrito|carrinho|cesta|eliminar?|borrar|excluir|apagar|vaciar|enviar|ace[pi]tar|acepto"
    r"|acquista|carrello|cancella|invia|accett[ao]|kopen|winkelwagen|verwijder(?:en)?|versturen|verzenden"
    r"|akkoord|accepteren|köp|kjøp|køb|osta|poista|radera|slett?|skicka|godkänn"
    r"|kup|koszyka?|usuń|wyślij|akceptuj[ęe]?|koupit|smazat|odeslat|souhlasím|satın al|sepete|sil"
    r"|gönder|kabul|beli|hapus|kirim|mua|xóa|gửi"
    r"|купить|заказать|оформить|корзин[ау]|оплатить|удалить|очистить|отправить|принять|согласен|подписаться"
    r"|купити|видалити|αγορά|διαγραφή|اشتر|شراء|حذف|إرسال|أوافق|קנה|מחק|שלח|खरीदें|हटाएं|भेजें"
)
_UNSPACED = (
    "购买|購買|购物车|購物車|结算|結帳|支付|下单|删除|刪除|清空|发送|發送|提交|同意|接受|订阅|訂閱"
    "|購入|カート|注文する|削除|送信|구매|장바구니|결제|삭제|보내기|전송|동의|ซื้อ|ลบ|ยอมรับ"
)
_LETTER = "[a-zà-ɏͰ-ӿ؀-ۿ]"
ACTING = f"(?<!{_LETTER})(?:{_WORDS})(?!{_LETTER})|{_UNSPACED}"

_ACTING = re.compile(ACTING)
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|[-_\s]+")


def acting_words(text: str) -> set[str]:
    """Those in a label, or in a URL's path and query."""
    return set(_ACTING.findall(_WORD_BREAK.sub(" ", unquote_plus(text[:2000])).lower()))
