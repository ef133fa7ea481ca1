"""Short support messages in 16 languages, by ISO 639-1 code. They are model-written."""

FOREIGN_SENTENCES = {
    "es": ["No puedo iniciar sesión en mi cuenta.", "Quiero cancelar mi pedido.", "donde esta mi reembolso"],
    "pt": ["Minha encomenda ainda não chegou.", "Esqueci a minha senha.", "quero meu dinheiro de volta"],
    "it": ["Il pacco non è ancora arrivato.", "Vorrei annullare il mio ordine.", "non riesco ad accedere"],
    "fr": ["Je voudrais annuler ma commande.", "Où est mon remboursement ?", "mot de passe oublié"],
    "de": ["Ich möchte meine Bestellung stornieren.", "Wo bleibt mein Geld?", "ich kann mich nicht anmelden"],
    "nl": ["Mijn pakket is nog niet bezorgd.", "Ik ben mijn wachtwoord vergeten.", "de factuur klopt niet"],
    "sv": ["Mitt paket har inte kommit än.", "Jag har glömt mitt lösenord.", "jag vill ha pengarna tillbaka"],
    "da": ["Min pakke er ikke kommet endnu.", "Jeg har glemt min adgangskode.", "jeg vil gerne have pengene tilbage"],
    "pl": ["Moja paczka jeszcze nie dotarła.", "Nie mogę się zalogować.", "to nie jest moje zamowienie"],
    "cs": ["Můj balík ještě nedorazil.", "Zapomněl jsem své heslo.", "chci vrátit peníze"],
    "ro": ["Coletul meu nu a ajuns încă.", "Am uitat parola contului.", "vreau sa anulez comanda"],
    "hu": ["A csomagom még nem érkezett meg.", "Elfelejtettem a jelszavamat.", "nem tudok belépni"],
    "fi": ["Pakettini ei ole vielä saapunut.", "Unohdin salasanani.", "haluan perua tilaukseni"],
    "tr": ["Kargom hâlâ gelmedi.", "Şifremi unuttum, giriş yapamıyorum.", "siparişimi iptal etmek istiyorum"],
    "id": ["Paket saya belum sampai.", "Saya lupa kata sandi akun saya.", "tolong batalkan pesanan saya"],
    "vi": ["Tôi chưa nhận được hàng.", "Tôi quên mật khẩu.", "tôi muốn hủy đơn hàng"],
}
