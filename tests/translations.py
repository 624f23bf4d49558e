"""One small report on a village library, in several scripts."""

SENTENCES = {
    "zh": [
        "村里的图书馆在去年冬天重新开放，现在每天都有孩子来这里看书。",
        "管理员说，大部分书籍是附近学校的老师捐赠的。",
        "周末的时候，老人们会围坐在窗边，讨论报纸上的新闻。",
        "明年春天，他们打算把屋顶修好，再添置几张桌子和一台电脑。",
        "如果资金足够，还会请城里的作家来给大家讲故事。",
    ],
    "ja": [
        "村の図書館は去年の冬に再び開き、今では毎日子どもたちが本を読みに来ます。",
        "係の人によると、ほとんどの本は近くの学校の先生が寄付したものだそうです。",
        "週末になると、お年寄りが窓のそばに集まって新聞の記事について話し合います。",
        "来年の春には屋根を直して、机と椅子をいくつか増やす予定です。",
    ],
    "th": [
        "ห้องสมุดของหมู่บ้านเปิดอีกครั้งเมื่อฤดูหนาวปีที่แล้ว และตอนนี้มีเด็กมาอ่านหนังสือทุกวัน",
        "ผู้ดูแลบอกว่าตำราส่วนใหญ่ได้รับบริจาคจากครูในโรงเรียนใกล้เคียง",
        "ในวันหยุดผู้สูงอายุจะนั่งรวมกันข้างหน้าต่าง เพื่อพูดคุยเรื่องข่าวบ้านเมือง",
        "ปีหน้าพวกเขาตั้งใจจะซ่อมหลังคา แล้วซื้อโต๊ะกับคอมพิวเตอร์เพิ่มเติม",
        "ถ้ามีเงินเพียงพอก็จะเชิญนักเขียนจากในเมืองมาเล่านิทานให้ทุกคนฟัง",
    ],
    "hi": [
        "गाँव का पुस्तकालय पिछली सर्दियों में फिर से खुला और अब बच्चे रोज़ यहाँ पढ़ने आते हैं।",
        "देखभाल करने वाले ने बताया कि ज़्यादातर किताबें पास के स्कूल के शिक्षकों ने दान की थीं।",
        "छुट्टी के दिन बुज़ुर्ग खिड़की के पास बैठकर अख़बार की ख़बरों पर चर्चा करते हैं।",
        "अगले साल वे छत की मरम्मत करवाना और कुछ नई मेज़ें ख़रीदना चाहते हैं।",
    ],
    "de": [
        "Die Bücherei des Dorfes wurde im letzten Winter wieder geöffnet, und nun kommen jeden Tag Kinder zum Lesen.",
        "Nach Auskunft der Leiterin haben Lehrer aus einer nahen Schule die meisten Bände gespendet.",
        "Am Wochenende sitzen ältere Leute am Fenster und sprechen über das, was in der Zeitung steht.",
        "Im nächsten Frühjahr soll das Dach ausgebessert werden, außerdem fehlen noch Tische und ein Rechner.",
    ],
}
REPORTS = {language: "\n".join(sentences) for language, sentences in SENTENCES.items()}
